// Shared memory cannot be had, at either end.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <deque>
#include <vector>

#include "base/file_descriptor.h"
#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

// Keeps what it is given.
struct Network final : link::Carrier {
  void send(link::PeerId /*peer*/, ByteView /*header*/, const link::Payload& payload) override {
    payload.copy_to(copies.emplace_back(payload.size()).data());
  }
  void lend(link::PeerId /*peer*/, link::Loan& loan) override { loans.push_back(&loan); }
  void watch(link::PeerId /*peer*/) override { ++watches; }
  bool has_room(link::PeerId /*peer*/) const override { return false; }

  std::vector<std::vector<std::byte>> copies;
  std::vector<const link::Loan*> loans;
  int watches = 0;
};

std::vector<FileDescriptor> take_all_descriptors() {
  std::vector<FileDescriptor> taken;
  for (int number = 0; (number = dup(STDERR_FILENO)) >= 0;) taken.emplace_back(number);
  return taken;
}

void refuse(int call) { filter_system_calls({call}, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW); }

void expect_one_notice(const Node& node, const std::string& cause) {
  ASSERT_EQ(node.notices.size(), 1);
  EXPECT_NE(node.notices[0].find("over the network"), std::string::npos);
  EXPECT_NE(node.notices[0].find(cause), std::string::npos) << node.notices[0];
}

void in_a_child(const std::function<void()>& body) {
  Child child(body);
  if (!child.passed() && child.skipped()) GTEST_SKIP() << "no seccomp";
  EXPECT_TRUE(child.passed());
}

// The writer sends more than its ring holds, and then the reader takes its call within `short_of_something`.
void expect_diversion(const std::string& cause, const std::function<void(Node&)>& short_of_something) {
  in_a_child([&] {
    Network network;
    Node writer;
    Node reader;
    writer.carrier->divert_to(network);
    const link::PeerId peer = writer.connect(reader.address);
    const link::Loan* written = &writer.lend(peer, 100, kMiB);
    constexpr std::uint32_t kRecords = 12;
    constexpr std::size_t kStepBytes = 5900;
    for (std::uint32_t id = 0; id < kRecords - 1; ++id) writer.send(peer, id, kStepBytes * id);
    const link::Loan* queued = &writer.lend(peer, 101, 100);

    short_of_something(reader);
    settle({&writer});
    writer.send(peer, kRecords - 1, kStepBytes * (kRecords - 1));

    ASSERT_EQ(network.copies.size(), kRecords);
    for (std::uint32_t id = 0; id < kRecords; ++id) {
      EXPECT_TRUE(network.copies[id] == pattern(id, kStepBytes * id)) << id;
    }
    EXPECT_EQ(network.loans, (std::vector{written, queued}));
    EXPECT_EQ(network.watches, 1);
    EXPECT_FALSE(writer.carrier->has_room(peer));
    EXPECT_TRUE(writer.carrier->drained() && writer.failures.empty() && writer.notices.empty());
    EXPECT_EQ(writer.counter("diverted_peers"), 1);
    EXPECT_EQ(writer.counter("bytes_sent"), 0);
    EXPECT_TRUE(reader.arrivals.empty());
    expect_one_notice(reader, cause);
  });
}

TEST(Shortage, AReaderWithNoDescriptorSendsItsCallerToTheNetworkAndTakesLaterOnes) {
  expect_diversion("Too many open files", [](Node& reader) {
    set_limit(RLIMIT_NOFILE, 64);
    std::vector<FileDescriptor> taken = take_all_descriptors();
    reader.step();
    taken.clear();
    Node later;
    later.connect(reader.address);
    reader.step();
    EXPECT_TRUE(reader.carrier->has_peers());
  });
}

TEST(Shortage, AReaderLeavesTheLastDescriptorsEvenInAGap) {
  expect_diversion("ulimit -n", [](Node& reader) {
    set_limit(RLIMIT_NOFILE, 64);
    std::vector<FileDescriptor> taken = take_all_descriptors();
    taken.erase(taken.begin(), taken.begin() + 3);
    reader.step();
  });
}

TEST(Shortage, AReaderWithNoAddressSpace) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizer needs address space of its own";
#endif
  expect_diversion("mmap", [](Node& reader) {
    pattern(0, 64 * kKiB);  // leaves room in the heap
    set_limit(RLIMIT_AS, 0);
    reader.step();
    set_limit(RLIMIT_AS, RLIM_INFINITY);
  });
}

TEST(Shortage, AReaderThatMayNotAccept) {
  expect_diversion("accept", [](Node& reader) {
    refuse(SYS_accept4);
    reader.step();
  });
}

TEST(Shortage, AWriterIsNotDrainedUntilItsCallIsAcceptedAndWakesThen) {
  Node writer;
  Node reader;
  writer.send(writer.connect(reader.address), 1, 8);
  settle({&writer});
  EXPECT_FALSE(writer.carrier->drained());
  ASSERT_TRUE(writer.carrier->prepare_to_sleep());
  reader.carrier->service();
  EXPECT_TRUE(readable(writer.carrier->fd()));
  writer.carrier->wake();
  writer.step();
  EXPECT_TRUE(writer.carrier->drained());
}

TEST(Shortage, AWriterThatCannotMakeARingSaysSoOnce) {
  const std::map<std::string, std::function<void()>> shortages{
      {"ulimit -f", [] { set_limit(RLIMIT_FSIZE, kSegmentBytes - 1); }},
      {"Too many open files", [] { set_limit(RLIMIT_NOFILE, 3); }},
      {"memfd", [] { refuse(SYS_memfd_create); }},
      {"connecting", [] { refuse(SYS_connect); }}};
  for (const auto& shortage : shortages) {
    in_a_child([&] {
      Node writer;
      const std::deque<Node> readers(2);
      shortage.second();
      std::size_t reached = 0;
      for (const Node& reader : readers)
        reached += writer.carrier->connect(writer.id_of(reader.address)) ? 1 : 0;
      set_limit(RLIMIT_NOFILE, 1024);
      EXPECT_EQ(reached, 0);
      expect_one_notice(writer, shortage.first);
    });
  }
}

TEST(Shortage, AWriterThatMayNotPassItsRing) {
  in_a_child([] {
    Network network;
    Node writer;
    const Node reader;
    writer.carrier->divert_to(network);
    refuse(SYS_sendmsg);
    writer.send(writer.connect(reader.address), 1, 8);
    settle({&writer});
    EXPECT_TRUE(network.copies.size() == 1 && network.copies[0] == pattern(1, 8));
    expect_one_notice(writer, "passing a memfd");
  });
}

TEST(Shortage, ACarrierThatCannotListenReachesNobody) {
  for (const int call : {SYS_socket, SYS_bind, SYS_eventfd2, SYS_epoll_create1, SYS_timerfd_create}) {
    in_a_child([&] {
      Node other;
      refuse(call);
      Node alone;
      EXPECT_FALSE(alone.carrier->connect(alone.id_of(other.address)));
      EXPECT_FALSE(other.carrier->connect(other.id_of(alone.address)));
      EXPECT_FALSE(alone.step());
      EXPECT_TRUE(alone.carrier->prepare_to_sleep() && alone.carrier->drained());
      expect_one_notice(alone, "Operation not permitted");
    });
  }
}

TEST(Shortage, AQuarterOfTheDescriptorsIsLeft) {
  in_a_child([] {
    std::deque<Node> nodes(8);
    set_limit(RLIMIT_NOFILE, 80);
    Network network;
    for (Node& node : nodes) {
      node.carrier->divert_to(network);
      for (Node& other : nodes) {
        if (&other != &node && node.carrier->connect(node.id_of(other.address))) other.step();
      }
    }
    EXPECT_TRUE(nodes.front().carrier->has_peers());
    const std::size_t left = take_all_descriptors().size();
    EXPECT_GE(left, 20);
  });
}

}  // namespace
}  // namespace spindrift::shm::test
