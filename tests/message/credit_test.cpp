#include "message/node.h"

namespace spindrift::test {
namespace {

using Credit = ThreeNodes;

// How many eager messages of 64 KiB it can send before it hears from the receiver again.
std::uint64_t eager_burst(FakeNetwork& network, Node& sender, Node& receiver, int messages) {
  const std::uint64_t before = sender.counter("eager_sends");
  for (int index = 0; index < messages; ++index) {
    receiver.receive(0);
    sender.send(receiver, 64 * kKiB, 1);
  }
  network.settle();
  return sender.counter("eager_sends") - before;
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
  EXPECT_LE(victim.counter("unexpected_peak_bytes"), kBudgetBytes + 2 * wire::kBaseCreditBytes);
  EXPECT_LT(victim.memory.bytes_in_use, 2 * kBudgetBytes);
  EXPECT_EQ(victim.counter("credit_starvations"), 2U);
  EXPECT_TRUE(alice.messenger.owes_data());

  alice.send(victim, 5000, 77, with_tag(2));
  const Posted& late = victim.receive(5000, for_tag(2));
  network.settle();
  EXPECT_TRUE(late.holds(5000, 77));

  for (std::uint64_t index = 0; index < kMessages; ++index) {
    const Posted& from_alice = victim.receive(16 * kKiB, for_tag(1, alice.id()));
    const Posted& from_bob = victim.receive(30'000, for_tag(1, bob.id()));
    network.settle();
    ASSERT_TRUE(from_alice.holds(16 * kKiB, index));
    ASSERT_TRUE(from_bob.holds(30'000, index));
  }
  EXPECT_FALSE(alice.messenger.owes_data());
  EXPECT_EQ(eager_burst(network, alice, victim, 1), 1U);
}

TEST_F(Credit, SenderHoldsCopiesOnlyWithinItsOwnBudget) {
  Node sender(network, {.held_bytes = 16 * kKiB});
  sender.send(bob, 64 * kKiB, 0, with_tag(9));
  sender.send(bob, 64 * kKiB, 0, with_tag(9));
  EXPECT_TRUE(sender.send(bob, 8192, 1, {{.inject = true}}).done());
  EXPECT_TRUE(sender.send(bob, 8192, 2).done());
  EXPECT_EQ(sender.send(bob, 8192, 0, {{.inject = true}}).result, PostResult::kTryAgain);
  const Posted& waiting = sender.send(bob, 8192, 3);
  EXPECT_TRUE(sender.send(bob, 64, 4, {{.inject = true}}).done());
  network.settle();
  EXPECT_FALSE(waiting.done());
  EXPECT_EQ(sender.counter("envelope_only_sends"), 3U);
  for (std::uint64_t sequence = 1; sequence <= 4; ++sequence) {
    const Posted& received = bob.receive(8192);
    network.settle();
    EXPECT_TRUE(received.holds(sequence < 4 ? 8192 : 64, sequence));
  }
  EXPECT_EQ(waiting.status(), Status::kOk);
}

TEST_F(Credit, BusyPeersAllowanceGrowsToItsLimit) {
  EXPECT_EQ(eager_burst(network, alice, bob, 70), 2U);
  eager_burst(network, alice, bob, 70);
  const std::uint64_t burst = eager_burst(network, alice, bob, 70);
  EXPECT_GE(burst, 32U);
  EXPECT_LE(burst, 64U);
}

TEST_F(Credit, FirstBusyPeerComesToShareTheBudget) {
  Node receiver(network, {.unexpected_bytes = 2 * kMiB});
  for (int round = 0; round < 2; ++round) eager_burst(network, alice, receiver, 20);
  EXPECT_EQ(eager_burst(network, alice, receiver, 20), 16U);
  for (int round = 0; round < 2; ++round) {
    for (Node* sender : {&bob, &alice}) eager_burst(network, *sender, receiver, 20);
  }
  EXPECT_EQ(eager_burst(network, alice, receiver, 20), 8U);
  EXPECT_EQ(eager_burst(network, bob, receiver, 20), 8U);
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
        network.settle();
        ASSERT_TRUE(received.holds(bytes, bytes));
      }
      if (eager_bytes >= kMiB && budget_bytes > 0) {
        EXPECT_EQ(sender.counter("eager_sends"), 6U);
      }
    }
  }
}

}  // namespace
}  // namespace spindrift::test
