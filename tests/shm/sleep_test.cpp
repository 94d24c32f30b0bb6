#include <gtest/gtest.h>

#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

class Sleep : public testing::Test {
 protected:
  Sleep() : peer(a.connect(b.address)) { settle({&a, &b}); }

  static bool fall_asleep(Node& node) {
    return node.carrier->prepare_to_sleep() && !readable(node.carrier->fd());
  }

  Node a;
  Node b;
  link::PeerId peer;
};

TEST_F(Sleep, ARecordRingsOnceAndOnlyForASleeper) {
  ASSERT_TRUE(fall_asleep(b));
  a.send(peer, 1, 8);
  a.send(peer, 2, 8);
  EXPECT_TRUE(readable(b.carrier->fd()));
  b.carrier->wake();
  settle({&b});

  ASSERT_TRUE(fall_asleep(b));
  b.carrier->wake();
  a.send(peer, 3, 8);
  EXPECT_EQ(a.counter("doorbells_rung"), 1);
  EXPECT_FALSE(b.carrier->prepare_to_sleep());
}

TEST_F(Sleep, ADeliveredLoanWakesItsLender) {
  a.lend(peer, 1, 100);
  ASSERT_TRUE(fall_asleep(a));
  settle({&b});
  EXPECT_TRUE(readable(a.carrier->fd()));
  a.carrier->wake();
  EXPECT_FALSE(a.carrier->prepare_to_sleep());
}

TEST_F(Sleep, FreedSpaceWakesASenderWithCopiesWaiting) {
  for (std::uint32_t id = 0; id < 10; ++id) a.send(peer, id, 64 * kKiB);
  settle({&a});
  ASSERT_TRUE(fall_asleep(a));
  b.step();
  EXPECT_TRUE(readable(a.carrier->fd()));
}

TEST_F(Sleep, AFirstCallAndAHangUpWake) {
  ASSERT_TRUE(fall_asleep(a) && fall_asleep(b));
  Node c;
  c.connect(b.address);
  EXPECT_TRUE(readable(b.carrier->fd()));
  b.carrier.reset();
  EXPECT_TRUE(readable(a.carrier->fd()));
}

TEST_F(Sleep, AnotherThreadsCallsDoNotHideWorkFromTheSleeper) {
  ASSERT_TRUE(fall_asleep(a) && fall_asleep(b));
  a.lend(peer, 1, 100);
  EXPECT_TRUE(readable(a.carrier->fd()));
  b.carrier->service();
  EXPECT_TRUE(readable(b.carrier->fd()));

  for (Node* node : {&b, &a}) {
    node->carrier->wake();
    settle({node});
    EXPECT_TRUE(fall_asleep(*node));
  }
}

// Sleeps whenever it may, so that a lost wake-up ends the game.
void play_ping_pong(Node& node, const Address& other, std::uint32_t head_start) {
  const link::PeerId peer = node.connect(other);
  for (std::uint32_t id = 0; id < 3000; ++id) {
    while (node.completed + head_start <= id || node.loans_out > 0) {
      if (node.carrier->poll() || !node.carrier->prepare_to_sleep()) continue;
      ASSERT_TRUE(readable(node.carrier->fd(), 30'000)) << id;
      node.carrier->wake();
      node.carrier->service();
    }
    id % 4 == 1 ? void(node.lend(peer, id, 100)) : node.send(peer, id, 8);
  }
}

TEST_F(Sleep, NoWakeUpIsLostBetweenProcesses) {
  const Address other = new_address();
  Child child([&] {
    Node c(other);
    Child::stop();
    play_ping_pong(c, a.address, 0);
  });
  ASSERT_TRUE(child.wait_until_stopped());
  child.resume();
  play_ping_pong(a, other, 1);
  EXPECT_TRUE(child.passed());
}

}  // namespace
}  // namespace spindrift::shm::test
