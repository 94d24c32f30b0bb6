#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

class SingleCopy : public testing::Test {
 protected:
  void SetUp() override {
    if (!cross_memory_attach_works()) GTEST_SKIP() << "this system forbids cross-memory attach";
    peer = a.connect(b.address);
  }

  Node a;
  Node b;
  link::PeerId peer = 0;
};

TEST_F(SingleCopy, AHugeLoanIsReadFromAnotherProcess) {
  constexpr std::size_t kBytes = 20 * kMiB + 3;
  Child child([&] {
    Node lender;
    const TestLoan& loan = lender.lend(lender.connect(b.address), 1, kBytes, link::kMaxIovs);
    ASSERT_TRUE(run_until({&lender}, [&] { return loan.delivered; }));
  });
  ASSERT_TRUE(run_until({&b}, [&] { return b.completed == 1; }));
  EXPECT_TRUE(b.intact(1));
  EXPECT_EQ(b.counter("single_copy_bytes"), kBytes);
  EXPECT_TRUE(b.notices.empty());
  EXPECT_TRUE(child.passed());
}

TEST_F(SingleCopy, APrefixCanBeRead) {
  std::vector<std::byte> prefix(1000);
  b.before_copy = [&](const link::Fragment& fragment) {
    const std::vector<iovec> iovs = scatter(prefix, 2);
    EXPECT_TRUE(fragment.copy_to(link::Payload(iovs)));
  };
  a.lend(peer, 1, kMiB, 5);
  settle({&b});
  EXPECT_TRUE(prefix == pattern(1, 1000));
}

TEST_F(SingleCopy, ALoanMovedBeforeTheReadArrivesFromItsNewPlace) {
  TestLoan& loan = a.lend(peer, 1, 3 * kMiB);
  const auto spoilt = loan.move(*a.carrier, peer);
  settle({&a, &b});
  EXPECT_TRUE(b.intact(1) && loan.delivered);
  EXPECT_EQ(b.failed_copies, 0);
  EXPECT_EQ(b.counter("single_copy_bytes"), 0);
}

TEST_F(SingleCopy, ALoanMovedDuringItsDeliveryFailsThatCopyAndComesAgain) {
  TestLoan& loan = a.lend(peer, 1, kMiB);
  std::vector<std::byte> spoilt;
  b.before_copy = [&](const link::Fragment&) {
    if (spoilt.empty()) spoilt = loan.move(*a.carrier, peer);
  };
  settle({&a, &b});
  EXPECT_EQ(b.failed_copies, 1);
  EXPECT_TRUE(b.intact(1) && loan.delivered);

  a.lend(peer, 2, kMiB);
  settle({&a, &b});
  EXPECT_EQ(b.counter("single_copy_bytes"), kMiB);
}

TEST_F(SingleCopy, MovesThatRaceWithTheReadNeverSpoilARecord) {
  constexpr std::uint32_t kRecords = 100;
  Child child([&] {
    Node lender;
    const link::PeerId reader = lender.connect(b.address);
    for (std::uint32_t id = 0; id < kRecords; ++id) {
      TestLoan& loan = lender.lend(reader, id, kMiB / 2);
      usleep(id * 4);
      const auto spoilt = loan.move(*lender.carrier, reader);
      ASSERT_TRUE(run_until({&lender}, [&] { return loan.delivered; }));
    }
  });
  ASSERT_TRUE(run_until({&b}, [&] { return b.completed == kRecords; }));
  for (std::uint32_t id = 0; id < kRecords; ++id) EXPECT_TRUE(b.intact(id)) << id;
  EXPECT_TRUE(child.passed());
}

TEST_F(SingleCopy, ClosingDuringADeliveryFailsTheCopy) {
  a.lend(peer, 1, kMiB);
  b.before_copy = [&](const link::Fragment&) { a.carrier.reset(); };
  ASSERT_TRUE(run_until({&b}, [&] { return !b.failures.empty(); }));
  EXPECT_EQ(b.failed_copies, 1);
  EXPECT_EQ(b.completed, 0);
}

TEST_F(SingleCopy, DyingDuringADeliveryFailsTheCopy) {
  Child child([&] {
    Node lender;
    lender.lend(lender.connect(b.address), 1, 2 * kMiB);
    Child::stop();
  });
  ASSERT_TRUE(child.wait_until_stopped());
  b.before_copy = [&](const link::Fragment&) { child.kill(); };
  ASSERT_TRUE(run_until({&b}, [&] { return !b.failures.empty(); }));
  EXPECT_EQ(b.failures.begin()->second, link::PeerFailure::kDied);
  EXPECT_EQ(b.failed_copies, 1);
  EXPECT_EQ(b.counter("bytes_received"), 0);
  EXPECT_TRUE(b.notices.empty());
}

TEST_F(SingleCopy, AReadFailsForAnotherProcessOrWhenItIsCutShort) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  void* pages = mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::vector<std::byte> copy(2 * page);
  const iovec from{pages, 2 * page};
  const iovec to{copy.data(), copy.size()};
  const std::uint64_t word = 7;
  const auto read = [&](std::uint64_t expected) {
    return PeerMemory(getpid(), {reinterpret_cast<std::uintptr_t>(&word), expected})
        .read(link::Payload({&from, 1}), link::Payload({&to, 1}));
  };
  EXPECT_EQ(read(7), 0);
  EXPECT_EQ(read(8), ESRCH);
  mprotect(static_cast<char*>(pages) + page, page, PROT_NONE);
  EXPECT_EQ(read(7), EFAULT);
  munmap(pages, 2 * page);
}

void expect_two_copies(Node& a, Node& b) {
  const link::PeerId peer = a.connect(b.address);
  a.lend(peer, 1, 3 * kMiB + 1, 4);
  a.lend(peer, 2, 100 * kKiB);
  settle({&a, &b});
  const std::uint64_t misses = b.counter("single_copy_misses");
  a.lend(peer, 3, kMiB);
  settle({&a, &b});
  EXPECT_TRUE(b.intact(1) && b.intact(2) && b.intact(3));
  EXPECT_EQ(a.loans_out, 0);
  EXPECT_EQ(b.counter("single_copy_bytes"), 0);
  EXPECT_EQ(b.counter("single_copy_misses"), misses) << "the lender should have stopped offering";
}

TEST(TwoCopies, WhenEitherSideTurnsSingleCopyOff) {
  for (const bool lender_allows : {false, true}) {
    Node a(new_address(), lender_allows);
    Node b(new_address(), !lender_allows);
    expect_two_copies(a, b);
    EXPECT_TRUE(b.notices.empty());
  }
}

TEST(TwoCopies, WithOneNoticeWhenSeccompForbidsTheRead) {
  Child child([] {
    filter_system_calls({SYS_process_vm_readv}, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    Node b;
    for (int lenders = 0; lenders < 2; ++lenders) {
      Node a;
      b.arrivals.clear();
      expect_two_copies(a, b);
    }
    EXPECT_EQ(b.failed_copies, 0);
    ASSERT_EQ(b.notices.size(), 1);
    EXPECT_NE(b.notices[0].find("process_vm_readv: Operation not permitted"), std::string::npos);
  });
  if (!child.passed() && child.skipped()) GTEST_SKIP() << "no seccomp";
  EXPECT_TRUE(child.passed());
}

TEST(TwoCopies, WhenTheLenderIsOutsideTheReadersPidNamespace) {
  Node a;
  const Address other = new_address();
  Child child([&] {
    if (unshare(CLONE_NEWPID) != 0) Child::skip();
    Child inside([&] {
      Node b(other);
      b.send(b.connect(a.address), 0, 0);
      ASSERT_TRUE(run_until({&b}, [&] { return b.intact(1); }));
      ASSERT_EQ(b.notices.size(), 1);
      EXPECT_NE(b.notices[0].find("pid namespace"), std::string::npos);
    });
    Child::stop();
    EXPECT_TRUE(inside.passed());
  });
  if (!child.wait_until_stopped() && child.skipped()) GTEST_SKIP() << "making a pid namespace needs root";
  child.resume();
  ASSERT_TRUE(run_until({&a}, [&] { return a.completed == 1; }));
  const TestLoan& loan = a.lend(a.connect(other), 1, kMiB);
  EXPECT_TRUE(run_until({&a}, [&] { return loan.delivered; }));
  EXPECT_TRUE(child.passed());
}

}  // namespace
}  // namespace spindrift::shm::test
