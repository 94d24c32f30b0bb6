#include "message/node.h"

namespace spindrift::test {
namespace {

using Receive = ThreeNodes;
using MultiReceive = ThreeNodes;

message::ReceiveRequest claim_of(Posted& peek, Mode mode) { return {.ticket = {&peek}, .mode = mode}; }

TEST_F(Receive, TaggedAndUntaggedNeverMatch) {
  const Posted& untagged = bob.receive(8);
  alice.send(bob, 8, 1, with_tag(0));
  network.settle();
  EXPECT_FALSE(untagged.done());
  alice.send(bob, 8, 2);
  alice.send(bob, 8, 3);
  network.settle();
  EXPECT_TRUE(untagged.holds(8, 2));
  EXPECT_TRUE(bob.receive(8, for_tag(0)).holds(8, 1));
  EXPECT_FALSE(bob.receive(8, {.tagged = true, .ignore = UINT64_MAX}).done());
}

TEST_F(Receive, OldestOfWildcardAndExactReceivesWins) {
  const Posted& from_carol = bob.receive(8, for_tag(0x15, carol.id()));
  const Posted& wildcard = bob.receive(8, {.tagged = true, .tag = 0x1a, .ignore = 0xf});
  const Posted& exact = bob.receive(8, for_tag(0x15, alice.id()));
  alice.send(bob, 8, 1, with_tag(0x25));
  alice.send(bob, 8, 2, with_tag(0x15));
  alice.send(bob, 8, 3, with_tag(0x15));
  network.settle();
  EXPECT_FALSE(from_carol.done());
  EXPECT_TRUE(wildcard.holds(8, 2));
  EXPECT_TRUE(exact.holds(8, 3));
}

// Searched as lists, these queues would take five billion steps each, and the test would time out.
TEST_F(Receive, MatchesFromTheFarEndOfLongQueues) {
  constexpr std::uint64_t kCount = 100'000;
  const auto wanted = [&](std::uint64_t index) {
    message::ReceiveRequest request = for_tag(index << 32, index % 2 == 0 ? alice.id() : link::kAnyPeer);
    request.ignore = index % 3 == 0 ? 1 : 0;
    return request;
  };
  std::vector<const Posted*> receives;
  for (std::uint64_t index = 0; index < kCount; ++index) receives.push_back(&bob.receive(8, wanted(index)));
  for (std::uint64_t index = 2 * kCount; index-- > 0; network.settle()) {
    alice.send(bob, 8, index, with_tag(index << 32));
  }
  for (std::uint64_t index = 0; index < kCount; ++index) {
    ASSERT_TRUE(receives[index]->holds(8, index));
    ASSERT_TRUE(bob.receive(8, wanted(kCount + index)).holds(8, kCount + index));
  }
}

TEST_F(Receive, PeekReportsWithoutTaking) {
  EXPECT_EQ(bob.receive(0, for_tag(5, link::kAnyPeer, Mode::kPeek)).status(), Status::kNoMessage);
  message::SendRequest request = with_tag(5);
  request.remote_data = 42;
  alice.send(bob, 100'000, 1, request);
  network.settle();
  const Completion& peeked = bob.receive(0, for_tag(5, link::kAnyPeer, Mode::kPeek)).completion();
  EXPECT_EQ(peeked.status, Status::kOk);
  EXPECT_EQ(peeked.bytes, 100'000U);
  EXPECT_EQ(peeked.peer, alice.id());
  EXPECT_EQ(peeked.remote_data, 42U);
  const Posted& received = bob.receive(100'000, for_tag(5));
  network.settle();
  EXPECT_TRUE(received.holds(100'000, 1));
}

TEST_F(Receive, ClaimGoesByContextAlone) {
  alice.send(bob, 100, 1, with_tag(5));
  alice.send(bob, 100'000, 2, with_tag(5));
  alice.send(bob, 100, 3, with_tag(5));
  network.settle();
  Posted& first = bob.receive(0, for_tag(5, alice.id(), Mode::kPeekClaim));
  Posted& second = bob.receive(0, for_tag(5, alice.id(), Mode::kPeekClaim));
  EXPECT_TRUE(bob.receive(100, for_tag(5)).holds(100, 3));
  const Posted& long_one = bob.receive(100'000, claim_of(second, Mode::kClaim));
  network.settle();
  EXPECT_TRUE(long_one.holds(100'000, 2));
  EXPECT_EQ(long_one.completion().tag, 5U);
  EXPECT_TRUE(bob.receive(100, claim_of(first, Mode::kClaim)).holds(100, 1));
  const Posted& again = bob.receive(100, claim_of(first, Mode::kClaim));
  EXPECT_EQ(again.result, PostResult::kNotClaimed);
  EXPECT_FALSE(again.done());
}

TEST_F(Receive, DiscardReleasesTheSender) {
  for (const std::size_t bytes : {8, 40'000, 200'000}) {
    for (const Mode mode : {Mode::kPeekDiscard, Mode::kPeekClaim}) {
      const Posted& sent = alice.send(bob, bytes, 1, with_tag(5, CompletionLevel::kDelivered));
      network.settle(is_later_fragment);
      Posted& peek = bob.receive(0, for_tag(5, alice.id(), mode));
      EXPECT_EQ(peek.completion().bytes, bytes);
      if (mode == Mode::kPeekClaim) {
        EXPECT_TRUE(bob.receive(8, claim_of(peek, Mode::kClaimDiscard)).holds(0, 0));
      }
      network.settle();
      EXPECT_EQ(sent.status(), Status::kOk);
      EXPECT_EQ(bob.receive(0, for_tag(5, alice.id(), Mode::kPeek)).status(), Status::kNoMessage);
    }
  }
}

TEST_F(Receive, CancelEndsOnlyAnUnmatchedReceive) {
  Posted& cancelled = bob.receive(8, for_tag(1));
  Posted& matched = bob.receive(kMiB, for_tag(1));
  EXPECT_TRUE(bob.messenger.cancel(&cancelled));
  EXPECT_FALSE(bob.messenger.cancel(&cancelled));
  EXPECT_EQ(cancelled.status(), Status::kCancelled);
  alice.send(bob, kMiB, 1, with_tag(1));
  network.settle(records_of(wire::RecordType::kBulk));
  EXPECT_FALSE(bob.messenger.cancel(&matched));
  network.settle();
  EXPECT_TRUE(matched.holds(kMiB, 1));
}

bool holds_at(const Posted& buffer, std::size_t index, std::size_t offset, std::size_t bytes,
              std::uint64_t sequence) {
  const Completion& completion = buffer.completions.at(index);
  return completion.carries_message && completion.buffer == &buffer.memory[offset] &&
         completion.bytes == bytes && has_pattern(ByteView(buffer.memory).subspan(offset, bytes), sequence);
}

TEST_F(MultiReceive, PacksMessagesUntilTooLittleIsLeft) {
  alice.send(bob, 30, 1);
  network.settle();
  const Posted& buffer = bob.receive(100, {.mode = Mode::kMultiReceive, .min_free_bytes = 20});
  alice.send(bob, 50, 2);
  alice.send(bob, 1, 3);
  alice.send(bob, 1, 4);
  network.settle();
  ASSERT_EQ(buffer.completions.size(), 3U);
  EXPECT_TRUE(holds_at(buffer, 0, 0, 30, 1) && holds_at(buffer, 1, 30, 50, 2) &&
              holds_at(buffer, 2, 80, 1, 3));
  EXPECT_FALSE(buffer.completions[1].buffer_released);
  EXPECT_TRUE(buffer.completions[2].buffer_released);
  EXPECT_TRUE(bob.receive(1).holds(1, 4));
}

TEST_F(MultiReceive, PassesOnAMessageThatNoLongerFits) {
  for (const bool expected : {true, false}) {
    alice.send(bob, 60, 1);
    alice.send(bob, 160, 2);
    if (!expected) network.settle();
    const Posted& first = bob.receive(100, {.mode = Mode::kMultiReceive});
    const Posted& second = bob.receive(100, {.mode = Mode::kMultiReceive});
    network.settle();
    ASSERT_EQ(first.completions.size(), 2U);
    EXPECT_TRUE(first.completions[1].buffer_released && !first.completions[1].carries_message);
    EXPECT_EQ(second.status(), Status::kTruncated);
    EXPECT_TRUE(holds_at(second, 0, 0, 100, 2) && second.completion().buffer_released);
  }
}

TEST_F(MultiReceive, IsReleasedOnlyAfterItsSlowestMessage) {
  const Posted& buffer = bob.receive(100'008, {.mode = Mode::kMultiReceive});
  alice.send(bob, 100'000, 1);
  alice.send(bob, 8, 2);
  network.settle(records_of(wire::RecordType::kBulk));
  EXPECT_FALSE(buffer.completion().buffer_released);
  network.settle();
  EXPECT_TRUE(holds_at(buffer, 0, 100'000, 8, 2) && holds_at(buffer, 1, 0, 100'000, 1));
  EXPECT_TRUE(buffer.completions.back().buffer_released);
}

TEST_F(MultiReceive, CancelWaitsForMessagesUnderWay) {
  Posted& buffer = bob.receive(kMiB, {.mode = Mode::kMultiReceive});
  alice.send(bob, 100'000, 1);
  network.settle(records_of(wire::RecordType::kBulk));
  EXPECT_TRUE(bob.messenger.cancel(&buffer));
  EXPECT_FALSE(buffer.done());
  network.settle();
  ASSERT_EQ(buffer.completions.size(), 2U);
  EXPECT_TRUE(holds_at(buffer, 0, 0, 100'000, 1) && !buffer.completions[0].buffer_released);
  EXPECT_EQ(buffer.completions[1].status, Status::kCancelled);
  EXPECT_TRUE(buffer.completions[1].buffer_released);
}

}  // namespace
}  // namespace spindrift::test
