// Senders that close before their receivers have taken what they sent.

#include <poll.h>

#include <thread>

#include "faults/child.h"
#include "faults/steps.h"

namespace spindrift::test {
namespace {

TEST_P(Carriers, CloseWaitsForAReceiverThatComputesForLongerThanTheTimeout) {
  constexpr std::uint64_t kMessages = 200;
  constexpr std::size_t kBytes = 4096;
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "500ms", 1);
  Child sender([](const Line& line) {
    Node node;
    const fi_addr_t peer = node.insert(line.get<Name>());
    for (std::uint64_t tag = 0; tag < kMessages; ++tag) {
      const Bytes message = make_pattern(kBytes, tag);
      post([&] { return fi_tinject(node.endpoint, message.data(), kBytes, peer, tag); });
    }
    line.put(true);
    node.close(node.endpoint->fid);
  });
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "64K", 1);
  const Node receiver;
  sender.line().put(receiver.name());
  sender.line().get<bool>();
  poll(nullptr, 0, 1500);
  Bytes received(kBytes);
  for (std::uint64_t tag = 0; tag < kMessages; ++tag) {
    must(fi_trecv(receiver.endpoint, received.data(), kBytes, nullptr, FI_ADDR_UNSPEC, tag, 0, &received));
    receiver.next();
    ASSERT_TRUE(has_pattern(received, tag)) << tag;
  }
  EXPECT_EQ(sender.wait_status(), 0);
}

TEST_P(Carriers, ACompletedSendBehindAnOpenOneArrivesAfterAClose) {
  Child receiver([](const Line& line) {
    const Node node;
    line.put(node.name());
    Bytes received(8);
    for (std::uint64_t tag = 0; tag < 2; ++tag) {
      must(fi_trecv(node.endpoint, received.data(), 8, nullptr, FI_ADDR_UNSPEC, tag, 0, &received));
      node.next();
      line.put(static_cast<bool>(has_pattern(received, tag)));
    }
  });
  Node sender;
  const fi_addr_t peer = sender.insert(receiver.line().get<Name>());
  must(fi_tinject(sender.endpoint, make_pattern(8, 0).data(), 8, peer, 0));
  ASSERT_TRUE(receiver.line().get<bool>());
  receiver.stop();
  const Bytes never_received(kMiB);
  send_with(*sender.endpoint, peer, never_received, 9, 0);
  post([&] { return fi_tinject(sender.endpoint, make_pattern(8, 1).data(), 8, peer, 1); });
  const std::jthread waker([&] {
    poll(nullptr, 0, 300);
    receiver.resume();
  });
  sender.close(sender.endpoint->fid);
  EXPECT_TRUE(receiver.line().get<bool>());
}

TEST_P(Carriers, TwoThatCloseWithFullBudgetsDoNotWaitForEachOther) {
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "64K", 1);
  const auto flood = [](Node& node, const Name& name) {
    const fi_addr_t peer = node.insert(name);
    const Bytes message(4096);
    for (int count = 0; count < 200; ++count)
      post([&] { return fi_inject(node.endpoint, message.data(), message.size(), peer); });
  };
  Child other([&](const Line& line) {
    Node node;
    line.put(node.name());
    flood(node, line.get<Name>());
    line.put(true);
    line.get<bool>();
  });
  Node node;
  const auto name = other.line().get<Name>();
  other.line().put(node.name());
  flood(node, name);
  other.line().get<bool>();
  other.line().put(true);
  node.close(node.endpoint->fid);
  EXPECT_EQ(other.wait_status(), 0);
}

}  // namespace
}  // namespace spindrift::test
