#include "message/node.h"

namespace spindrift::test {
namespace {

using Failure = ThreeNodes;
using link::PeerFailure;

TEST_F(Failure, EndsEveryOutgoingOperationAndThosePostedLater) {
  bob.expose(open_region(1), kMiB);
  const auto post_all = [&] {
    return std::array{&alice.send(bob, 40'000, 1),
                      &alice.send(bob, kMiB, 1),
                      &alice.send(bob, 8, 1, with_tag(1, CompletionLevel::kDelivered)),
                      &alice.write(bob, {{1, 0, 8}}, 1),
                      &alice.write(bob, {{1, 0, kMiB}}, 1),
                      &alice.read(bob, {{1, 0, kMiB}}),
                      &alice.atomic(bob, {{1, 0, 8}}, message::AtomicType::kUint64, message::AtomicOp::kSum,
                                    true, Bytes(8)),
                      &alice.send(bob, 8, 1, {{.inject = true, .fence = true}}),
                      &alice.send(bob, 8, 1)};
  };
  const auto before = post_all();
  const Posted& to_carol = alice.send(carol, kMiB, 2);
  network.fail(alice.id(), bob.id(), PeerFailure::kTimedOut);
  for (const auto& batch : {before, post_all()}) {
    for (const Posted* posted : batch) {
      EXPECT_EQ(posted->status(), Status::kPeerTimedOut);
      EXPECT_EQ(posted->completion().peer, bob.id());
    }
  }
  EXPECT_EQ(alice.messenger.send({{.peer = bob.id(), .inject = true}}), PostResult::kPeerTimedOut);
  EXPECT_FALSE(alice.messenger.owes_data());
  const Posted& received = carol.receive(kMiB);
  network.settle();
  EXPECT_TRUE(received.holds(kMiB, 2));
  EXPECT_EQ(to_carol.status(), Status::kOk);
}

TEST_F(Failure, PeerThatDroppedMessagesFailsAReceiveThatMayHaveBeenForThem) {
  const Posted& waiting = bob.receive(8);
  network.fail(bob.id(), alice.id(), PeerFailure::kGaveUp);
  EXPECT_EQ(waiting.status(), Status::kMessagesLost);

  network.fail(carol.id(), alice.id(), PeerFailure::kGaveUp);
  EXPECT_EQ(carol.receive(8).status(), Status::kMessagesLost);
  EXPECT_FALSE(carol.receive(8).done());
}

TEST_F(Failure, EndsHalfDoneAndDirectedReceivesButNotWildcards) {
  const Posted& half_eager = bob.receive(40'000, for_tag(1));
  const Posted& half_granted = bob.receive(kMiB, for_tag(1));
  const Posted& directed = bob.receive(8, for_tag(2, alice.id()));
  const Posted& wildcard = bob.receive(8, for_tag(2));
  alice.send(bob, 40'000, 1, with_tag(1));
  alice.send(bob, kMiB, 2, with_tag(1));
  network.settle(is_later_fragment);
  network.fail(bob.id(), alice.id(), PeerFailure::kDied);
  for (const Posted* posted : {&half_eager, &half_granted, &directed}) {
    EXPECT_EQ(posted->status(), Status::kPeerGone);
    EXPECT_EQ(posted->completion().peer, alice.id());
  }
  EXPECT_EQ(bob.receive(8, for_tag(3, alice.id())).status(), Status::kPeerGone);
  EXPECT_EQ(bob.receive(0, for_tag(3, alice.id(), Mode::kPeek)).status(), Status::kPeerGone);
  carol.send(bob, 8, 3, with_tag(2));
  network.settle();
  EXPECT_TRUE(wildcard.holds(8, 3));
}

TEST_F(Failure, CloseLeavesDirectedReceivesPostedAndCancellable) {
  Posted& before = bob.receive(8, for_tag(1, alice.id()));
  network.fail(bob.id(), alice.id(), PeerFailure::kClosed);
  Posted& after = bob.receive(8, for_tag(1, alice.id()));
  for (Posted* posted : {&before, &after}) {
    EXPECT_TRUE(bob.messenger.cancel(posted));
    EXPECT_EQ(posted->status(), Status::kCancelled);
  }
  EXPECT_EQ(bob.send(alice, 8, 1).status(), Status::kPeerGone);
}

TEST_F(Failure, WholeMessagesStayReceivableAndBrokenOnesKeepTheirPlace) {
  alice.send(bob, 20'000, 1, with_tag(1, CompletionLevel::kDelivered));
  alice.send(bob, kMiB, 2, with_tag(1));
  alice.send(bob, 8, 3, with_tag(1));
  network.settle();
  network.fail(bob.id(), alice.id(), PeerFailure::kDied);
  EXPECT_TRUE(bob.receive(kMiB, for_tag(1, alice.id())).holds(20'000, 1));
  EXPECT_EQ(bob.receive(kMiB, for_tag(1, alice.id())).status(), Status::kPeerGone);
  EXPECT_TRUE(bob.receive(kMiB, for_tag(1, alice.id())).holds(8, 3));
}

TEST_F(Failure, MessagesBehindAGapAreNeverDelivered) {
  alice.send(bob, 8, 1);
  alice.send(bob, 1000, 2);
  network.settle(records_of(wire::RecordType::kShortMessage));
  network.fail(bob.id(), alice.id(), PeerFailure::kDied);
  EXPECT_FALSE(bob.receive(1000).done());
}

TEST_F(Failure, AnsweredOperationSucceedsEvenIfItsLoanIsNeverAcknowledged) {
  bob.expose(open_region(1), kMiB);
  bob.receive(kMiB);
  const Posted& sent = alice.send(bob, kMiB, 1, {{.level = CompletionLevel::kDelivered}});
  const Posted& written = alice.write(bob, {{1, 0, kMiB}}, 1);
  network.settle(is_loan_return);
  EXPECT_FALSE(sent.done() || written.done());
  network.fail(alice.id(), bob.id(), PeerFailure::kClosed);
  EXPECT_EQ(sent.status(), Status::kOk);
  EXPECT_EQ(written.status(), Status::kOk);
}

TEST_F(Failure, TargetForgetsTheAccessesOfADeadInitiator) {
  bob.expose(open_region(1), kMiB);
  alice.write(bob, {{1, 0, kMiB}}, 1);
  alice.read(bob, {{1, 0, kMiB}});
  network.settle(is_later_fragment);
  network.fail(bob.id(), alice.id(), PeerFailure::kDied);
  bob.regions.remove(1);
  EXPECT_TRUE(bob.remote_completions.empty());
  EXPECT_EQ(bob.port.moved_loans, 0U);
}

}  // namespace
}  // namespace spindrift::test
