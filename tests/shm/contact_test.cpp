#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "shm/handshake.h"
#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

constexpr uid_t kStranger = 65533;

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::size_t shared_memory_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kib = 0;
  for (std::string word; status >> word;) {
    if (word == "RssShmem:") status >> kib;
  }
  return kib * kKiB;
}

TEST(Contact, APeerThatDoesNotListenIsOutOfReach) {
  Node a;
  EXPECT_FALSE(a.carrier->connect(a.id_of(new_address())));
  EXPECT_FALSE(a.carrier->has_peers());
  EXPECT_TRUE(a.notices.empty());
}

TEST(Contact, AnotherNetworkNamespaceIsOutOfReach) {
  const Node a;
  Child child([&] {
    if (unshare(CLONE_NEWNET) != 0) Child::skip();
    Node b;
    EXPECT_FALSE(b.carrier->connect(b.id_of(a.address)));
  });
  if (!child.passed() && child.skipped()) GTEST_SKIP() << "making a network namespace needs root";
  EXPECT_TRUE(child.passed());
}

TEST(Contact, AnotherUserIsNeitherCalledNorAnswered) {
  Node a;
  const Address other = new_address();
  Child child([&] {
    if (setuid(kStranger) != 0) Child::skip();
    Node b(other);
    EXPECT_FALSE(b.carrier->connect(b.id_of(a.address)));
    Child::stop();
    settle({&b});
    EXPECT_FALSE(b.carrier->has_peers());
    EXPECT_EQ(b.counter("refused_connections"), 1);
  });
  if (!child.wait_until_stopped() && child.skipped()) GTEST_SKIP() << "becoming another user needs root";
  EXPECT_FALSE(a.carrier->connect(a.id_of(other)));
  child.resume();
  EXPECT_TRUE(child.passed());
}

TEST(Contact, AnEarlierLifeOfThePortIsReportedDead) {
  Node a;
  Node b;
  Address earlier = b.address;
  ++earlier.incarnation;
  const link::PeerId peer = a.connect(earlier);
  a.send(peer, 1, 8);
  settle({&b, &a});
  EXPECT_TRUE(b.arrivals.empty());
  EXPECT_EQ(b.counter("refused_connections"), 1);
  EXPECT_EQ(a.failures.at(peer), link::PeerFailure::kDied);
}

TEST(Contact, TheSocketIsNamedAfterTheLocatorAlone) {
  const Node a;
  Address same_port = a.address;
  ++same_port.incarnation;
  const auto second = listen_at(same_port.locators[0]);
  ASSERT_FALSE(second);
  EXPECT_NE(second.error().message.find("Address already in use"), std::string::npos);

  std::ifstream sockets("/proc/net/unix");
  bool listed = false;
  for (std::string word; sockets >> word;) {
    listed |= word == fmt::format("@spindrift-{}/{}", kLayoutVersion, to_string(a.address.locators[0]));
  }
  EXPECT_TRUE(listed);
}

TEST(Contact, AHelloWaitsWhileTooManyDescriptorsAreInTransit) {
  Child child([] {
    // The limit does not bind root, and it counts all of a user's processes.
    if (setuid(kStranger - 1) != 0) Child::skip();
    Node b;
    set_limit(RLIMIT_NOFILE, 40);
    constexpr std::uint32_t kInTransit = 41;
    for (std::uint32_t id = 0; id < kInTransit; ++id) {
      Node a;
      a.send(a.connect(b.address), id, 8);
    }
    Node a;
    a.send(a.connect(b.address), kInTransit, 8);
    set_limit(RLIMIT_NOFILE, 256);
    settle({&b});
    EXPECT_FALSE(b.intact(kInTransit));
    EXPECT_TRUE(run_until({&b, &a}, [&] { return b.completed == kInTransit + 1 && a.carrier->drained(); }));
  });
  if (!child.passed() && child.skipped()) GTEST_SKIP() << "becoming another user needs root";
  EXPECT_TRUE(child.passed());
}

TEST(Contact, ManyPeersAreAllHeardAndCostLittle) {
  constexpr std::uint32_t kPeers = 128;
  set_limit(RLIMIT_NOFILE, 2048);
  Node hub;
  std::deque<Node> spokes(kPeers);
  const std::ptrdiff_t descriptors = open_descriptors();
  const std::size_t memory_bytes = shared_memory_bytes();
  for (Node& spoke : spokes) {
    hub.connect(spoke.address);
    spoke.connect(hub.address);
    settle({&hub, &spoke});
  }
  EXPECT_EQ(hub.counter("peers"), kPeers);
  EXPECT_EQ(open_descriptors() - descriptors, 4 * kPeers);  // two at each end

  // Polling alone finds any ring, and one poll after service() does.
  for (std::uint32_t id = 0; id < 2 * kPeers; ++id) {
    Node& spoke = spokes[id * 37 % kPeers];
    spoke.send(spoke.id_of(hub.address), id, 8);
    if (id >= kPeers) hub.step();
    for (std::uint32_t polls = 0; id < kPeers && polls < kPeers; ++polls) hub.carrier->poll();
    ASSERT_TRUE(hub.intact(id)) << id;
  }

  for (Node& spoke : spokes) {
    for (std::uint32_t id = 0; id < 4; ++id) hub.send(hub.id_of(spoke.address), id, 64 * kKiB);
    settle({&hub, &spoke});
    EXPECT_TRUE(spoke.intact(3));
  }
  // Both ends of each ring are counted.
  EXPECT_LT(shared_memory_bytes() - memory_bytes, 2 * 8 * kMiB);
}

}  // namespace
}  // namespace spindrift::shm::test
