#include <deque>

#include "message/node.h"
#include "wire/record_access.h"
#include "wire/record_envelope.h"

namespace spindrift::test {
namespace {

using Credit = ThreeNodes;

// How many messages of 64 KiB it can send before it hears from the receiver again.
std::uint64_t eager_burst(FakeNetwork& network, Node& sender, Node& receiver, int messages) {
  const std::uint64_t before = sender.counter("messages_sent");
  for (int index = 0; index < messages; ++index) {
    receiver.receive(0);
    sender.send(receiver, 64 * kKiB, 1);
  }
  const std::uint64_t sent = sender.counter("messages_sent") - before;
  network.settle();
  return sent;
}

// As an application does that waits for the operation.
void poll_until_done(FakeNetwork& network, Node& node, const Posted& posted) {
  for (Nanos now = 0; !posted.done() && now < kSecond; now += 100 * kMicrosecond, network.settle())
    node.messenger.on_application_poll(now);
}

TEST_F(Credit, WhatWaitsForCreditLeavesWhenItComes) {
  std::vector<const Posted*> sends;
  for (std::uint64_t index = 0; index < 40; ++index) sends.push_back(&alice.send(bob, 40'000, index));
  EXPECT_EQ(alice.counter("messages_sent"), 0U);
  network.settle();
  for (std::uint64_t index = 0; index < 40; ++index) {
    EXPECT_TRUE(sends[index]->done()) << "before its receive is posted";
    EXPECT_TRUE(bob.receive(40'000).holds(40'000, index));
  }
}

TEST_F(Credit, FloodStaysWithinTheBudgetAndALaterTagStillMatches) {
  constexpr std::size_t kBudgetBytes = kMiB;
  constexpr std::uint64_t kMessages = 300;
  Node victim(network, {.unexpected_bytes = kBudgetBytes});
  for (std::uint64_t index = 0; index < kMessages; ++index, network.settle()) {
    EXPECT_TRUE(alice.send(victim, 16 * kKiB, index, with_tag(1)).done());
    bob.send(victim, 30'000, index, with_tag(1));
  }
  EXPECT_GT(victim.counter("unexpected_peak_bytes"), kBudgetBytes / 2);
  EXPECT_LE(victim.memory.bytes_in_use, kBudgetBytes);
  EXPECT_TRUE(victim.messenger.senders_wait());
  EXPECT_TRUE(alice.messenger.owes_data());

  alice.send(victim, 5000, 77, with_tag(2));
  const Posted& late = victim.receive(5000, for_tag(2));
  poll_until_done(network, victim, late);
  EXPECT_TRUE(late.holds(5000, 77));

  for (std::uint64_t index = 0; index < kMessages; ++index) {
    const Posted& from_alice = victim.receive(16 * kKiB, for_tag(1, alice.id()));
    const Posted& from_bob = victim.receive(30'000, for_tag(1, bob.id()));
    poll_until_done(network, victim, from_bob);
    ASSERT_TRUE(from_alice.holds(16 * kKiB, index));
    ASSERT_TRUE(from_bob.holds(30'000, index));
  }
  EXPECT_FALSE(alice.messenger.owes_data());
}

TEST_F(Credit, CoversEnvelopesAndRemoteCompletions) {
  constexpr std::size_t kBudgetBytes = kMiB;
  Node victim(network, {.unexpected_bytes = kBudgetBytes});
  for (int index = 0; index < 10'000; ++index, network.settle()) alice.send(victim, 0, 0);
  EXPECT_LT(alice.counter("messages_sent"), kBudgetBytes / wire::kEnvelopeCostBytes);

  Node target(network, {.unexpected_bytes = kBudgetBytes});
  target.expose(open_region(1), 8);
  for (int index = 0; index < 30'000; ++index, network.settle())
    alice.write(target, {{1, 0, 8}}, 0, {{.remote_data = 7}});
  EXPECT_LE(target.remote_completions.size() * sizeof(Completion), kBudgetBytes);
  EXPECT_TRUE(target.messenger.senders_wait());
  target.remote_completions.clear();
  target.messenger.on_application_poll(0);
  network.settle();
  EXPECT_EQ(target.remote_completions.size(), wire::kMaxOpenAccesses);
}

TEST_F(Credit, SlowReaderIsNotTakenForOneThatWaits) {
  constexpr std::size_t kBudgetBytes = kMiB;
  Node reader(network, {.unexpected_bytes = kBudgetBytes});
  for (std::uint64_t index = 0; index < 5000; ++index) alice.send(reader, 1000, index);
  for (std::uint64_t index = 0; index < 5000; ++index) {
    network.settle();
    ASSERT_TRUE(reader.receive(1000).holds(1000, index));
    for (const Nanos delay_ns : {Nanos{0}, kMicrosecond})
      reader.messenger.on_application_poll(static_cast<Nanos>(index) * kSecond + delay_ns);
  }
  EXPECT_LE(reader.counter("unexpected_peak_bytes"), kBudgetBytes);
}

// The senders are only headers, since 4,096 whole nodes would take long.
TEST_F(Credit, BudgetHoldsWithThousandsOfSenders) {
  struct Senders final : link::Carrier, link::Router, message::CompletionSink {
    void send(link::PeerId peer, ByteView header, const link::Payload& /*payload*/) override {
      limits.at(peer) = wire::decode_fixed<wire::Credit>(header).value().limit;
    }
    void lend(link::PeerId /*peer*/, link::Loan& /*loan*/) override { FAIL(); }
    bool has_room(link::PeerId /*peer*/) const override { return true; }
    link::Carrier& carrier_for(link::PeerId /*peer*/) override { return *this; }
    void on_completion(const Completion& /*completion*/) override { FAIL(); }
    std::vector<std::uint32_t> limits = std::vector(4096, wire::kCreditOrigin + wire::kBaseCreditBytes);
  } senders;
  CountedMemory memory;
  message::RegionTable regions;
  const message::Config config{.memory = &memory};
  message::Messenger victim(config, senders, regions, senders);
  const Bytes payload(8192);
  const std::uint32_t cost_bytes = wire::credit_cost(payload.size());
  for (link::PeerId peer = 0; peer < senders.limits.size(); ++peer) {
    wire::Envelope envelope{.number = wire::kFirstRecordNumber, .message_bytes = 8192, .first_bytes = 8192};
    for (std::uint32_t spent = wire::kCreditOrigin;; spent += cost_bytes, ++envelope.number) {
      const wire::CreditRequest request{.limit = spent + cost_bytes};
      if (senders.limits[peer] - spent < cost_bytes) victim.on_fragment(peer, {.header = bytes_of(request)});
      if (senders.limits[peer] - spent < cost_bytes) break;
      wire::EnvelopeBuffer header;
      ASSERT_TRUE(victim.on_fragment(peer, {encode(envelope, header), 0, payload.size(), payload.data()}));
    }
  }
  EXPECT_GT(memory.bytes_in_use, config.unexpected_bytes * 3 / 4);
  EXPECT_LE(memory.bytes_in_use, config.unexpected_bytes);
}

TEST_F(Credit, SenderHoldsCopiesOnlyWithinItsOwnBudget) {
  Node sender(network, {.held_bytes = 18 * kKiB});
  sender.send(bob, 8192, 0);
  EXPECT_TRUE(sender.send(bob, 8192, 1, {{.inject = true}}).done());
  EXPECT_TRUE(sender.send(bob, 8192, 2).done());
  EXPECT_EQ(sender.send(bob, 8192, 0, {{.inject = true}}).result, PostResult::kTryAgain);
  const Posted& waiting = sender.send(bob, 8192, 3);
  EXPECT_FALSE(waiting.done());
  EXPECT_EQ(sender.counter("credit_waits"), 3U);

  // Those copies do not keep it from getting credit elsewhere.
  sender.send(carol, 8192, 0);
  EXPECT_EQ(sender.send(carol, 8192, 0, {{.inject = true}}).result, PostResult::kTryAgain);
  network.settle([&](const FakeNetwork::Event& event) { return event.to == bob.id(); });
  EXPECT_TRUE(sender.send(carol, 8192, 0, {{.inject = true}}).done());

  network.settle();
  EXPECT_EQ(waiting.status(), Status::kOk);
  for (std::uint64_t sequence = 0; sequence < 4; ++sequence)
    EXPECT_TRUE(bob.receive(8192).holds(8192, sequence));
}

TEST_F(Credit, AllowanceOfAPeerThatIsShortGrowsToItsLimit) {
  EXPECT_EQ(eager_burst(network, alice, bob, 300), 0U);
  const std::uint64_t burst = eager_burst(network, alice, bob, 300);
  EXPECT_GE(burst, 120U);
  EXPECT_LE(burst, 256U);
}

TEST_F(Credit, FirstBusyPeerComesToShareTheBudget) {
  Node receiver(network, {.unexpected_bytes = 6 * kMiB});
  for (int round = 0; round < 3; ++round) {
    for (Node* sender : {&alice, &bob, &carol}) eager_burst(network, *sender, receiver, 40);
  }
  for (Node* sender : {&alice, &bob, &carol}) {
    const std::uint64_t burst = eager_burst(network, *sender, receiver, 40);
    EXPECT_GE(burst, 3U);
    EXPECT_LE(burst, 10U);
  }
}

TEST_F(Credit, IdlePeersGiveBackWhatALatecomerNeeds) {
  Node receiver(network);
  std::deque<Node> idlers;
  for (int count = 0; count < 8; ++count) {
    Node& idler = idlers.emplace_back(network);
    for (int round = 0; round < 2; ++round) eager_burst(network, idler, receiver, 20);
  }
  for (int round = 0; round < 20; ++round) eager_burst(network, alice, receiver, 20);
  EXPECT_EQ(eager_burst(network, alice, receiver, 20), 20U);
  EXPECT_GT(receiver.counter("credit_recalls"), 0U);
  for (std::uint64_t sequence = 0; sequence < idlers.size(); ++sequence) {
    idlers[sequence].send(receiver, 64 * kKiB, sequence);
    network.settle();
    EXPECT_TRUE(receiver.receive(64 * kKiB).holds(64 * kKiB, sequence));
  }
}

TEST_F(Credit, SendersThatTakeTurnsKeepWhatTheyHave) {
  Node receiver(network, {.unexpected_bytes = 6 * kMiB});
  for (int round = 0; round < 30; ++round) {
    for (Node* sender : {&alice, &bob, &carol}) eager_burst(network, *sender, receiver, 20);
  }
  EXPECT_EQ(receiver.counter("credit_recalls"), 0U);
}

TEST_F(Credit, NoMoreComesBackThanWasGiven) {
  const wire::CreditReturn too_much{.cost_bytes = wire::kBaseCreditBytes + 1};
  EXPECT_FALSE(bob.messenger.on_fragment(alice.id(), {.header = bytes_of(too_much)}));
}

TEST_F(Credit, FirstPartOfALongMessageCoversTheRoundTrip) {
  alice.port.round_trip_bytes = 2 * kMiB;
  for (std::uint64_t round = 0; round < 4; ++round, network.settle()) {
    bob.receive(kMiB);
    alice.send(bob, kMiB, round);
  }
  const Posted& received = bob.receive(kMiB);
  alice.send(bob, kMiB, 9);
  network.settle(records_of(wire::RecordType::kGrant));
  EXPECT_TRUE(received.holds(kMiB, 9));
}

TEST_F(Credit, CloseWaitsForAFirstPartThatHoldsBackACompletedSend) {
  alice.send(bob, kMiB, 1, with_tag(1, CompletionLevel::kTransmitted));
  EXPECT_FALSE(alice.messenger.owes_data());
  EXPECT_TRUE(alice.send(bob, 8, 2, with_tag(2)).done());
  EXPECT_TRUE(alice.messenger.owes_data());
  network.settle();
  EXPECT_FALSE(alice.messenger.owes_data());
}

TEST_F(Credit, SteadyTrafficAllocatesNothing) {
  FakeNetwork orderly({.reorder = false, .lost_read_chance = 0});
  Node sender(orderly);
  Node receiver(orderly);
  const auto exchange = [&] {
    for (const std::size_t bytes : {8, 3000, 40'000, 100'000}) {
      sender.send(receiver, bytes, 1);
      orderly.settle();
      receiver.receive(bytes);
      orderly.settle();
    }
    return sender.memory.bytes_in_use + receiver.memory.bytes_in_use;
  };
  exchange();
  const std::size_t warm_bytes = exchange();
  for (int round = 0; round < 100; ++round) ASSERT_EQ(exchange(), warm_bytes);
}

TEST_F(Credit, PeersWithDifferentSettingsInteroperate) {
  for (const std::size_t eager_bytes : {std::size_t{0}, std::size_t{1500}, kMiB, 1024 * kMiB}) {
    for (const std::size_t budget_bytes : {std::size_t{0}, 128 * kMiB}) {
      Node sender(network, {.eager_bytes = eager_bytes});
      Node receiver(network, {.eager_bytes = 4096, .unexpected_bytes = budget_bytes});
      for (const std::size_t bytes : {0, 65, 1500, 1501, 8192, 300'000, 300'000, 300'000}) {
        sender.send(receiver, bytes, bytes, {{.inject = bytes <= message::kMaxInjectBytes}});
        network.settle();
        const Posted& received = receiver.receive(bytes);
        poll_until_done(network, receiver, received);
        ASSERT_TRUE(received.holds(bytes, bytes));
      }
      if (eager_bytes >= kMiB && budget_bytes > 0) {
        EXPECT_EQ(sender.counter("eager_sends"), 8U);
      }
    }
  }
}

}  // namespace
}  // namespace spindrift::test
