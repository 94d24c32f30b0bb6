#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "base/random.h"
#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

TEST(Transfer, RecordsOfEverySizeArriveWhenBothSidesCallAtOnce) {
  Node a;
  Node b;
  const link::PeerId to_b = a.connect(b.address);
  const link::PeerId to_a = b.connect(a.address);
  std::uint32_t records = 0;
  std::uint64_t total_bytes = 0;
  for (const std::size_t bytes : {0, 1, 8, 47, 48, 49, 256, 257, 4095, 4096, 4097, 16383, 16384, 65536}) {
    a.send(to_b, records, bytes);
    b.lend(to_a, records++, bytes, 3);
    total_bytes += bytes;
  }
  ASSERT_TRUE(run_until({&a, &b}, [&] { return b.completed == records && b.loans_out == 0; }));
  for (std::uint32_t id = 0; id < records; ++id) EXPECT_TRUE(a.intact(id) && b.intact(id)) << id;
  for (Node* node : {&a, &b}) {
    EXPECT_EQ(node->counter("records_sent"), records);
    EXPECT_EQ(node->counter("records_received"), records);
    EXPECT_EQ(node->counter("bytes_sent"), total_bytes);
    EXPECT_EQ(node->counter("bytes_received"), total_bytes);
    EXPECT_EQ(node->counter("peers"), 1);
    EXPECT_EQ(node->counter("doorbells_rung"), 0);
  }
}

TEST(Transfer, AnEndpointReachesItself) {
  Node a;
  ASSERT_EQ(a.connect(a.address), link::kSelf);
  a.send(link::kSelf, 1, 100);
  const TestLoan& loan = a.lend(link::kSelf, 2, kMiB);
  settle({&a});
  EXPECT_TRUE(a.intact(1) && a.intact(2) && loan.delivered);
}

TEST(Transfer, ALoanComesBackOnlyOnceDeliveredAndOnlyFromPoll) {
  Node a;
  Node b;
  const TestLoan& loan = a.lend(a.connect(b.address), 1, 100);
  settle({&a});
  EXPECT_EQ(loan.returns, 0);
  settle({&b});
  a.carrier->service();
  EXPECT_EQ(loan.returns, 0);
  EXPECT_TRUE(a.carrier->poll());
  EXPECT_TRUE(loan.delivered);
}

TEST(Transfer, CopiesWaitLocallyWhileThePeerIsStopped) {
  const Address other = new_address();
  constexpr std::uint32_t kRecords = 200;
  Child child([&] {
    Node b(other);
    Child::stop();
    ASSERT_TRUE(run_until({&b}, [&] { return b.completed == kRecords; }));
    for (std::uint32_t id = 0; id < kRecords; ++id) EXPECT_TRUE(b.intact(id)) << id;
  });
  ASSERT_TRUE(child.wait_until_stopped());

  Node a;
  const link::PeerId peer = a.connect(other);
  EXPECT_TRUE(a.carrier->has_room(peer));
  for (std::uint32_t id = 0; id < kRecords; ++id) a.send(peer, id, id * 300);
  settle({&a});
  EXPECT_FALSE(a.carrier->has_room(peer));
  EXPECT_FALSE(a.carrier->drained());

  child.resume();
  ASSERT_TRUE(run_until({&a}, [&] { return a.carrier->drained(); }));
  EXPECT_TRUE(a.carrier->has_room(peer));
  EXPECT_TRUE(child.passed());
}

TEST(Transfer, OldPayloadIsNeverTakenForARecord) {
  // Fills the ring with words that equal a mark to come, and then walks over them a line at a time.
  for (std::uint32_t sequence = 100; sequence < 104; ++sequence) {
    Node a;
    Node b;
    const link::PeerId peer = a.connect(b.address);
    const Mark lookalike{.sequence = sequence, .kind = Kind::kStart};
    std::vector<std::byte> bytes(1000);
    for (std::size_t at = 0; at < bytes.size(); at += 8) std::memcpy(&bytes[at], &lookalike, 8);
    for (std::uint32_t id = 0; id < 200; ++id) {
      id < 15 ? a.send(peer, id, bytes) : a.send(peer, id, 8);
      settle({&b});
      ASSERT_EQ(b.completed, id + 1);
    }
    EXPECT_EQ(b.counter("malformed_records"), 0);
  }
}

TEST(Transfer, TheSinkMayConnectAndReplyWhileItIsCalled) {
  Node a;
  Node b;
  std::uint32_t replies = 0;
  b.before_copy = [&](const link::Fragment&) {
    b.lend(b.connect(a.address), replies++, 30000);
    b.send(b.id_of(a.address), replies++, 30000);
  };
  const link::PeerId peer = a.connect(b.address);
  for (std::uint32_t id = 0; id < 50; ++id) a.send(peer, id, 8);
  ASSERT_TRUE(run_until({&a, &b}, [&] { return a.completed == 100; }));
  for (std::uint32_t id = 0; id < 100; ++id) EXPECT_TRUE(a.intact(id)) << id;
}

// Sends, lends and moves at random, while the other process does the same.
void exchange_at_random(Node& node, const Address& other, std::uint64_t seed) {
  constexpr std::uint32_t kRecords = 1500;
  Random random(seed);
  const link::PeerId peer = node.connect(other);
  TestLoan* last = nullptr;
  for (std::uint32_t id = 0; id < kRecords; ++id) {
    if (random.chance(0.7)) {
      node.send(peer, id, random.below(1 << random.below(17)));
    } else {
      last = &node.lend(peer, id, random.below(1 << random.below(21)), 1 + random.below(8));
    }
    if (random.chance(0.3)) node.step();
    if (last != nullptr && last->returns == 0 && random.chance(0.1)) last->move(*node.carrier, peer);
  }
  ASSERT_TRUE(run_until(
      {&node}, [&] { return node.completed == kRecords && node.loans_out == 0 && node.carrier->drained(); }));
  for (std::uint32_t id = 0; id < kRecords; ++id) ASSERT_TRUE(node.intact(id)) << id;
  EXPECT_EQ(node.counter("malformed_records"), 0);
}

TEST(Transfer, TwoProcessesExchangeARandomMix) {
  Node a;
  const Address other = new_address();
  Child child([&] {
    Node b(other);
    Child::stop();
    exchange_at_random(b, a.address, 1);
  });
  ASSERT_TRUE(child.wait_until_stopped());
  child.resume();
  exchange_at_random(a, other, 2);
  EXPECT_TRUE(child.passed());
}

TEST(Transfer, SendingAndPollingMakeNoSystemCall) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizer makes system calls of its own";
#endif
  Child child([] {
    Node a;
    Node b;
    const link::PeerId peer = a.connect(b.address);
    settle({&b});
    filter_system_calls({SYS_exit_group, SYS_brk, SYS_mmap, SYS_munmap}, SECCOMP_RET_ALLOW,
                        SECCOMP_RET_KILL_PROCESS);
    for (std::uint32_t id = 0; id < 1000; ++id) {
      a.send(peer, id, 8);
      if (a.carrier->poll() || !b.carrier->poll() || b.carrier->poll()) _exit(1);
    }
    _exit(b.completed == 1000 ? 0 : 1);
  });
  if (!child.passed() && child.skipped()) GTEST_SKIP() << "no seccomp";
  EXPECT_TRUE(child.passed());
}

}  // namespace
}  // namespace spindrift::shm::test
