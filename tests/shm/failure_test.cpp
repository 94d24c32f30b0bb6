#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <set>
#include <thread>

#include "shm/handshake.h"
#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

TEST(Failure, WhatAPeerWroteBeforeItsEndArrivesBeforeTheReport) {
  for (const link::PeerFailure failure : {link::PeerFailure::kClosed, link::PeerFailure::kDied}) {
    Node a;
    const Address other = new_address();
    Child child([&] {
      Node b(other);
      const link::PeerId peer = b.connect(a.address);
      for (std::uint32_t id = 0; id < 100; ++id) b.send(peer, id, 1000);
      Child::stop();
    });
    ASSERT_TRUE(child.wait_until_stopped());
    const link::PeerId peer = a.connect(other);
    const TestLoan& loan = a.lend(peer, 1, kMiB);
    if (failure == link::PeerFailure::kClosed) {
      child.resume();
      ASSERT_TRUE(child.passed());
    }
    child.kill();

    // Its call has not even been accepted yet.
    ASSERT_TRUE(run_until({&a}, [&] { return !a.failures.empty(); }));
    EXPECT_EQ(a.failures.at(peer), failure);
    for (std::uint32_t id = 0; id < 100; ++id) EXPECT_TRUE(a.intact(id)) << id;
    EXPECT_EQ(loan.returns, 1);
    EXPECT_FALSE(loan.delivered);
    EXPECT_FALSE(a.carrier->has_peers());
    EXPECT_FALSE(a.step());
    EXPECT_FALSE(readable(a.carrier->fd()));
  }
}

TEST(Failure, LoansTellWhetherTheyWereDeliveredBeforeThePeerClosed) {
  Node a;
  Node b;
  const link::PeerId peer = a.connect(b.address);
  const TestLoan& taken = a.lend(peer, 1, 100);
  settle({&b});
  const TestLoan& written = a.lend(peer, 2, 100);
  for (std::uint32_t id = 3; id < 13; ++id) a.send(peer, id, 64 * kKiB);
  const TestLoan& queued = a.lend(peer, 13, 10000);
  b.carrier.reset();
  settle({&a});
  EXPECT_EQ(a.failures.at(peer), link::PeerFailure::kClosed);
  EXPECT_EQ(a.loans_out, 0);
  EXPECT_TRUE(taken.delivered);
  EXPECT_FALSE(written.delivered || queued.delivered);
  EXPECT_TRUE(a.carrier->drained());
}

TEST(Failure, APeerThatClosesWithoutEverPollingIsNotCalledDead) {
  Node a;
  Node b;
  const link::PeerId peer = a.connect(b.address);
  b.carrier.reset();
  settle({&a});
  EXPECT_EQ(a.failures.at(peer), link::PeerFailure::kClosed);
}

TEST(Failure, ClosingWithCopiesUnwrittenIsNoCleanClose) {
  Node a;
  Node b;
  const link::PeerId peer = a.connect(b.address);
  for (std::uint32_t id = 0; id < 10; ++id) a.send(peer, id, 64 * kKiB);
  a.carrier.reset();
  settle({&b});
  EXPECT_EQ(b.failures.at(b.id_of(a.address)), link::PeerFailure::kDied);
}

TEST(Failure, AFirstReplyToAPeerThatHasGoneIsLeftToTheNetwork) {
  Node a;
  Node b;
  a.send(a.connect(b.address), 1, 8);
  a.carrier.reset();
  b.before_copy = [&](const link::Fragment&) { EXPECT_FALSE(b.carrier->connect(b.id_of(a.address))); };
  settle({&b});
  EXPECT_TRUE(b.intact(1));
  EXPECT_EQ(b.failures.at(b.id_of(a.address)), link::PeerFailure::kClosed);
}

TEST(Failure, AnAbandonedPeerIsHeardOutAndThenTold) {
  Node a;
  Node b;
  const TestLoan& loan = a.lend(a.connect(b.address), 1, 100);
  b.send(b.connect(a.address), 2, 8);
  EXPECT_FALSE(a.carrier->abandon(a.id_of(b.address)));
  EXPECT_TRUE(a.intact(2));
  EXPECT_TRUE(loan.returns == 1 && !loan.delivered);
  settle({&a, &b});
  EXPECT_TRUE(a.failures.empty());
  EXPECT_EQ(b.failures.at(b.id_of(a.address)), link::PeerFailure::kDied);
}

TEST(Failure, APeerThatWasAbandonedBeforeItsFirstCallIsTold) {
  Node a;
  Node b;
  a.carrier->abandon(a.id_of(b.address));
  b.send(b.connect(a.address), 1, 8);
  settle({&a, &b});
  EXPECT_TRUE(a.arrivals.empty());
  EXPECT_EQ(b.failures.at(b.id_of(a.address)), link::PeerFailure::kDied);
}

constexpr std::chrono::nanoseconds kTimeout = std::chrono::milliseconds(40);

// A node that is not stepped is as good as stopped.
TEST(StoppedPeer, IsGivenUpWhenItIsSentOrAwaitedAndToldWhenItReturns) {
  for (const bool is_sent : {true, false}) {
    Node a(new_address(), true, nullptr, kTimeout.count());
    Node b;
    const link::PeerId peer = a.connect(b.address);
    settle({&a, &b});
    const auto start = std::chrono::steady_clock::now();
    a.waits_for_peers = !is_sent;
    is_sent ? a.send(peer, 1, 8) : a.carrier->watch(peer);
    while (a.failures.empty()) {
      ASSERT_TRUE(!a.carrier->prepare_to_sleep() || readable(a.carrier->fd(), 30'000));
      a.carrier->wake();
      a.step();
    }
    EXPECT_GE(std::chrono::steady_clock::now() - start, kTimeout);
    EXPECT_EQ(a.failures.at(peer), link::PeerFailure::kTimedOut);
    settle({&b});
    EXPECT_EQ(b.failures.at(b.id_of(a.address)), link::PeerFailure::kDied);
  }
}

TEST(StoppedPeer, NeitherAPeerThatReadsNorOurOwnStopCounts) {
  Node a(new_address(), true, nullptr, kTimeout.count());
  Node b;
  const link::PeerId peer = a.connect(b.address);
  a.waits_for_peers = true;
  a.send(peer, 1, 8);
  for (int stop = 0; stop < 2; ++stop) {
    std::this_thread::sleep_for(2 * kTimeout);
    a.step();
  }
  const auto until = std::chrono::steady_clock::now() + 3 * kTimeout;
  run_until({&a, &b}, [&] { return std::chrono::steady_clock::now() > until; });
  EXPECT_TRUE(a.failures.empty());
  EXPECT_EQ(b.counter("malformed_records"), 0);
}

TEST(StoppedPeer, IsLeftAloneWhileNothingDependsOnIt) {
  Node a(new_address(), true, nullptr, kTimeout.count());
  Node b;
  a.send(a.connect(b.address), 1, 8);
  settle({&b, &a});
  while (readable(a.carrier->fd(), 100)) a.step();
  EXPECT_TRUE(a.failures.empty());
}

TEST(Fork, AChildNeitherSpeaksNorListensNorClosesForItsParent) {
  Node a;
  Node b;
  const link::PeerId peer = a.connect(b.address);
  b.send(b.connect(a.address), 1, 8);
  a.carrier->service();
  Child child([&] {
    a.send(peer, 2, 8);
    a.lend(peer, 3, kMiB);
    EXPECT_FALSE(a.step());
    EXPECT_TRUE(a.carrier->prepare_to_sleep());
    a.carrier->wake();
    const int unrelated = dup(STDERR_FILENO);  // takes a number that was the carrier's
    a.carrier.reset();
    b.carrier.reset();
    EXPECT_GE(fcntl(unrelated, F_GETFD), 0);
  });
  ASSERT_TRUE(child.passed());
  a.send(peer, 4, 8);
  settle({&a, &b});
  EXPECT_TRUE(a.intact(1) && b.intact(4));
  EXPECT_EQ(b.arrivals.size(), 1);
  EXPECT_TRUE(a.failures.empty() && b.failures.empty());
}

TEST(Fork, AKilledPeerIsReportedAndItsNameIsFreeThoughItsChildLives) {
  Node a;
  const Address other = new_address();
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  Child child([&] {
    Node b(other);
    b.connect(a.address);
    if (fork() == 0) {
      close(lifeline[1]);
      _exit(readable(lifeline[0], 60'000) ? 0 : 1);
    }
    Child::stop();
  });
  ASSERT_TRUE(child.wait_until_stopped());
  child.kill();
  EXPECT_TRUE(run_until({&a}, [&] { return !a.failures.empty(); }));
  EXPECT_TRUE(run_until({}, [&] { return listen_at(other.locators[0]).has_value(); }));
  for (const int end : lifeline) close(end);
}

std::set<int> inheritable_descriptors() {
  std::set<int> numbers;
  for (int number = 0; number < 256; ++number) {
    if (fcntl(number, F_GETFD) == 0) numbers.insert(number);
  }
  return numbers;
}

TEST(Fork, NoDescriptorSurvivesExec) {
  const std::set<int> before = inheritable_descriptors();
  Node a;
  Node b;
  a.send(a.connect(b.address), 1, 8);
  settle({&a, &b});
  EXPECT_TRUE(b.intact(1));
  EXPECT_TRUE(inheritable_descriptors() == before);
}

}  // namespace
}  // namespace spindrift::shm::test
