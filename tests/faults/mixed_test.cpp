// Ranks of one host of which some cannot have shared memory, so that a pair's directions may differ.

#include <sys/resource.h>
#include <unistd.h>

#include "faults/child.h"
#include "faults/steps.h"

namespace spindrift::test {
namespace {

void lower_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = value;
  must(setrlimit(resource, &limit));
}

// The error that a send which needs an answer ends with.
int failure_of_a_send(const Node& node, fi_addr_t peer) {
  const Bytes message(8);
  send_with(*node.endpoint, peer, message, 0, FI_DELIVERY_COMPLETE);
  return node.next_error().err;
}

TEST_F(Provider, WhatAClosingSenderCompletedArrivesInOrderWhetherOrNotItsCallIsAccepted) {
  constexpr std::uint64_t kMessages = 20;
  constexpr std::size_t kBytes = 1000;
  for (const bool has_descriptors : {true, false}) {
    Child receiver([&](const Line& line) {
      const Node node;
      if (!has_descriptors) {
        lower_limit(RLIMIT_NOFILE, 256);
        while (dup(STDERR_FILENO) >= 0) continue;
      }
      line.put(node.name());
      line.get<bool>();
      Bytes message(kBytes);
      for (std::uint64_t sequence = 0; sequence < kMessages; ++sequence) {
        must(fi_trecv(node.endpoint, message.data(), kBytes, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
        node.next();
        must(has_pattern(message, sequence) ? 0 : -FI_EIO);
      }
      _exit(0);
    });
    const auto name = receiver.line().get<Name>();
    receiver.stop();
    {
      const Node sender;
      const fi_addr_t peer = sender.insert(name);
      for (std::uint64_t sequence = 0; sequence < kMessages; ++sequence) {
        send_with(*sender.endpoint, peer, make_pattern(kBytes, sequence), 1, 0);
        sender.next();
      }
      receiver.resume();
    }
    receiver.line().put(true);
    EXPECT_EQ(receiver.wait_status(), 0) << has_descriptors;
  }
}

// The impatient one cannot make a ring, so it sends by the network and receives by shared memory.
TEST_F(Provider, APeerThatTheNetworkGaveUpIsToldThroughSharedMemory) {
  Child stopped([](const Line& line) {
    const Node node;
    line.put(node.name());
    const fi_addr_t peer = node.insert(line.get<Name>());
    send_with(*node.endpoint, peer, Bytes(8), 0, 0);
    node.next();
    line.put(true);
    line.get<bool>();
    line.put(failure_of_a_send(node, peer));
  });
  Child impatient([&](const Line& line) {
    setenv("FI_SPINDRIFT_PEER_TIMEOUT", "300ms", 1);
    const Node node;
    lower_limit(RLIMIT_FSIZE, 64 * kKiB);
    const fi_addr_t peer = node.insert(line.get<Name>());
    line.put(node.name());
    line.get<bool>();
    line.put(failure_of_a_send(node, peer));
    line.put(failure_of_a_send(node, peer));
    pause();
  });
  impatient.line().put(stopped.line().get<Name>());
  stopped.line().put(impatient.line().get<Name>());
  stopped.line().get<bool>();
  stopped.stop();
  impatient.line().put(true);
  EXPECT_EQ(impatient.line().get<int>(), FI_ETIMEDOUT);
  EXPECT_EQ(impatient.line().get<int>(), FI_ETIMEDOUT);
  stopped.resume();
  stopped.line().put(true);
  EXPECT_EQ(stopped.line().get<int>(), FI_ECONNRESET);
}

}  // namespace
}  // namespace spindrift::test
