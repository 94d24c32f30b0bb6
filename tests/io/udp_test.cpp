#include <gtest/gtest.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/resource.h>

#include <set>

#include "io/clock.h"
#include "io/udp/socket.h"
#include "io/udp/udp_receiver.h"
#include "io/udp/udp_sender.h"
#include "support/descriptor_limit.h"
#include "support/pattern.h"

namespace spindrift::io {
namespace {

// Over loopback's address of either family.
class Udp : public testing::TestWithParam<const char*> {
 protected:
  static constexpr std::size_t kBurstBytes = 9 * 1300 + 500;

  void SetUp() override {
    const auto found = usable_interfaces(GetParam());
    if (!found) GTEST_SKIP() << "this host has no " << GetParam();
    loopback = found->front();
    sockets = PathSockets::share(loopback, {.count = 4}).value();
  }

  std::unique_ptr<UdpReceiver> listen(const UdpReceiver::Options& options = {}) const {
    return UdpReceiver::open(loopback.locator, options, std::pmr::new_delete_resource()).value();
  }

  // Returns the datagrams in which a burst of ten packets arrived, having checked their bytes.
  static std::vector<Datagram> exchange(UdpSender& sender, UdpReceiver& receiver, bool shared = false) {
    const std::vector<std::byte> sent = test::make_pattern(kBurstBytes, 1);
    const auto burst = std::make_unique<Burst>();
    burst->reset(receiver.locator(), 0);
    for (std::size_t at = 0; at < sent.size(); at += 1300) {
      burst->add_whole_packet(ByteView(sent).subspan(at, 30));
      burst->add_piece(ByteView(sent).subspan(at + 30, std::min<std::size_t>(1300, sent.size() - at) - 30));
    }
    std::vector<std::byte> room(shared ? kBurstBytes : 0);
    if (shared) {
      burst->join(room);
      burst->share();
    }
    EXPECT_EQ(sender.send(*burst, now()), 0);
    std::vector<Datagram> datagrams;
    std::vector<std::byte> received;
    for (pollfd wait{receiver.fd(), POLLIN}; received.size() < sent.size() && poll(&wait, 1, 10'000) == 1;) {
      for (const Datagram& datagram : receiver.receive().datagrams) {
        datagrams.push_back(datagram);
        received.insert(received.end(), datagram.bytes.begin(), datagram.bytes.end());
      }
    }
    EXPECT_TRUE(received == sent);
    return datagrams;
  }

  void set_on_path(int level, int name, int value) const {
    ASSERT_EQ(setsockopt((*sockets)[0].fd(), level, name, &value, sizeof(value)), 0);
  }

  Interface loopback;
  std::shared_ptr<PathSockets> sockets;
};

TEST_P(Udp, ABurstStaysJoinedOnlyWithOffloadAtBothEnds) {
  for (const bool sending : {true, false}) {
    for (const bool receiving : {true, false}) {
      UdpSender sender({sockets}, sending);
      EXPECT_EQ(exchange(sender, *listen({.offload = receiving})).size(),
                sender.segments() && receiving ? 1U : 10U);
    }
  }
}

TEST_P(Udp, TheKernelTimesPacketsOnceTrafficIsHeavy) {
  if (!set_option(open_udp_socket(loopback.locator, 0).value(), SOL_SOCKET, SO_TIMESTAMPNS, 0)) {
    GTEST_SKIP() << "this system has no SO_TIMESTAMPNS";
  }
  UdpSender sender({sockets}, true);
  const auto receiver = listen();
  const auto asks_for_stamps = [&] {
    int on = 0;
    socklen_t length = sizeof(on);
    return getsockopt(receiver->fd(), SOL_SOCKET, SO_TIMESTAMPNS, &on, &length) == 0 && on != 0;
  };
  EXPECT_FALSE(asks_for_stamps());
  EXPECT_FALSE(exchange(sender, *receiver).front().timed);
  EXPECT_TRUE(asks_for_stamps());

  poll(nullptr, 0, 20);
  receiver->receive();
  // An interruption while the clocks are compared leaves a packet untimed.
  for (int tries = 0; tries < 5; ++tries) {
    poll(nullptr, 0, 1);  // so that the last read cannot time it
    const Nanos sent_after = now();
    const Datagram datagram = exchange(sender, *receiver).front();
    if (!datagram.timed) continue;
    EXPECT_GE(datagram.arrived_at, sent_after - 20 * kMicrosecond);
    return;
  }
  ADD_FAILURE() << "no packet was timed";
}

TEST_P(Udp, AnUntimedPacketIsNoOlderThanTheReadThatEmptiedTheSocket) {
  UdpSender sender({sockets}, true);
  const auto receiver = listen();
  const Nanos before = now();
  exchange(sender, *receiver);
  EXPECT_TRUE(receiver->receive().datagrams.empty());
  EXPECT_GE(exchange(sender, *receiver).front().arrived_at, before);
}

TEST_P(Udp, ARefusedSegmentedSendIsRepeatedPacketByPacketAndRemembered) {
  // The kernel segments only what it checksums.
  set_on_path(SOL_SOCKET, SO_NO_CHECK, 1);
  set_on_path(SOL_UDP, UDP_NO_CHECK6_TX, 1);
  const auto receiver = listen();
  const int on = 1;
  setsockopt(receiver->fd(), SOL_UDP, UDP_NO_CHECK6_RX, &on, sizeof(on));
  for (const bool shared : {false, true}) {
    UdpSender sender({sockets}, true);
    EXPECT_EQ(exchange(sender, *receiver, shared).size(), 10U);
    EXPECT_FALSE(sender.segments());
  }
}

TEST_P(Udp, ASharedBurstIsSentFromItsOwnPages) {
  UdpSender sender({sockets}, true);
  if (!sender.splices()) GTEST_SKIP() << "this kernel sends no datagram from a caller's pages";
  const auto receiver = listen();
  std::vector<std::byte> room = test::make_pattern(kBurstBytes, 1);
  const std::vector<std::byte> original = room;
  const auto burst = std::make_unique<Burst>();
  burst->reset(receiver->locator(), 0);
  burst->add_whole_packet(ByteView(original).first(kBurstBytes / 2));
  burst->add_whole_packet(ByteView(original).subspan(kBurstBytes / 2));
  burst->join(room);
  burst->share();
  ASSERT_EQ(sender.send(*burst, now()), 0);
  std::ranges::copy(test::make_pattern(kBurstBytes, 2), room.begin());
  pollfd wait{receiver->fd(), POLLIN};
  ASSERT_EQ(poll(&wait, 1, 10'000), 1);
  EXPECT_TRUE(test::has_pattern(receiver->receive().datagrams.front().bytes, 2));
}

// The socket is connected to whichever has had the most, and keeps a segment size only for that one.
TEST_P(Udp, SharedAndCopiedBurstsToSeveralPeersCanUseOneSocket) {
  UdpSender sender({sockets}, true);
  const auto favourite = listen({.offload = false});
  const auto other = listen({.offload = false});
  const std::vector<std::byte> long_packet = test::make_pattern(3000, 3);
  const auto burst = std::make_unique<Burst>();
  burst->reset(favourite->locator(), 0);
  burst->add_whole_packet(long_packet);
  for (int round = 0; round < 40; ++round) {
    EXPECT_EQ(exchange(sender, round % 5 == 0 ? *other : *favourite, round % 3 != 0).size(), 10U);
    ASSERT_EQ(sender.send(*burst, now()), 0);
    std::array<std::byte, 4000> received{};
    pollfd wait{favourite->fd(), POLLIN};
    ASSERT_EQ(poll(&wait, 1, 10'000), 1);
    EXPECT_EQ(recv(favourite->fd(), received.data(), received.size(), 0), 3000);
  }
}

TEST_P(Udp, ASharedBurstIsCopiedWhenThereIsNoDescriptorForAPipe) {
  UdpSender sender({sockets}, true);
  const auto receiver = listen();
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low{.rlim_cur = 3, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  for (int round = 0; round < 10; ++round) exchange(sender, *receiver, true);
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(sender.splices(), PagePipe::is_supported()) << "it will try again";
}

TEST_P(Udp, AClosedFavouriteDoesNotEndSendingWithoutACopy) {
  UdpSender sender({sockets}, true);
  auto favourite = listen();
  for (int round = 0; round < 10; ++round) exchange(sender, *favourite, true);
  std::vector<std::byte> room(2000);
  const auto burst = std::make_unique<Burst>();
  burst->reset(std::exchange(favourite, nullptr)->locator(), 0);
  for (int packet = 0; packet < 2; ++packet) burst->add_packet(200);
  burst->join(room);
  burst->share();
  for (int round = 0; round < 30; ++round) sender.send(*burst, now());
  EXPECT_EQ(sender.splices(), PagePipe::is_supported());
}

TEST_P(Udp, ACongestionMarkIsReported) {
  UdpSender sender({sockets}, true);
  EXPECT_FALSE(exchange(sender, *listen()).at(0).marked);
  const bool ipv4 = loopback.locator.type == Locator::Type::kIpv4;
  set_on_path(ipv4 ? IPPROTO_IP : IPPROTO_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS, IPTOS_ECN_CE);
  EXPECT_TRUE(exchange(sender, *listen()).at(0).marked);
}

TEST_P(Udp, AClosedFavouriteDoesNotCostAnotherPeerAPacket) {
  UdpSender sender({sockets}, true);
  const auto other = listen();
  auto favourite = listen();
  for (int round = 0; round < 10; ++round) exchange(sender, *favourite);
  const auto burst = std::make_unique<Burst>();
  burst->reset(favourite->locator(), 0);
  burst->add_packet(30);
  favourite.reset();
  sender.send(*burst, now());
  EXPECT_FALSE(exchange(sender, *other).empty());
}

TEST_P(Udp, FurtherSocketsMakeUpForASmallBuffer) {
  UdpSender sender({sockets}, true);
  const auto receiver = listen({.buffer_bytes = std::size_t{1} << 30, .queue_offset = 1});
  if (receiver->sockets() == 1) GTEST_SKIP() << "this host grants a whole gigabyte, or has no SO_REUSEPORT";
  const auto burst = std::make_unique<Burst>();
  std::set<int> missing;
  for (int queue = 0; queue < 40; ++queue) {
    const std::array packet = {std::byte{7}, static_cast<std::byte>(queue)};
    burst->reset(receiver->locator(), 0);
    burst->add_whole_packet(packet);
    ASSERT_EQ(sender.send(*burst, now()), 0);
    missing.insert(queue);
  }
  std::array<std::byte, 2> first{};
  ASSERT_EQ(recv(receiver->fd(), first.data(), first.size(), 0), 2);
  EXPECT_EQ(missing.erase(std::to_integer<int>(first[1])), 1U);
  EXPECT_EQ(recv(receiver->fd(), first.data(), first.size(), 0), -1) << "only queue zero comes here";
  for (const Nanos sent_at = now();;) {
    const UdpReceiver::Batch batch = receiver->receive();
    for (const Datagram& datagram : batch.datagrams) missing.erase(std::to_integer<int>(datagram.bytes[1]));
    if (batch.read_up_to >= sent_at) break;
  }
  EXPECT_TRUE(missing.empty());
  EXPECT_FALSE(UdpReceiver::open(receiver->locator(), {}, std::pmr::new_delete_resource()));
}

TEST_P(Udp, ABacklogIsReadInBatchesWhileTheFurtherSocketsAreBusy) {
  UdpSender sender({sockets}, true);
  const auto receiver = listen({.buffer_bytes = std::size_t{1} << 30, .queue_offset = 1});
  const auto burst = std::make_unique<Burst>();
  constexpr std::size_t kPackets = 64;
  for (std::size_t index = 0; index < kPackets; ++index) {
    const std::array packet = {static_cast<std::byte>(index), static_cast<std::byte>(index == 0)};
    burst->reset(receiver->locator(), 0);
    burst->add_whole_packet(packet);
    ASSERT_EQ(sender.send(*burst, now()), 0);
  }
  poll(nullptr, 0, 10);
  std::size_t batches = 0;
  for (std::size_t left = kPackets; left > 0;) {
    const std::size_t count = receiver->receive().datagrams.size();
    left -= count;
    batches += count > 0 ? 1 : 0;
  }
  EXPECT_LE(batches, kPackets / 4);
}

TEST_P(Udp, AClosedPortIsReportedWithTheStartOfThePacket) {
  for (const auto queue_offset : {std::optional<std::size_t>(), std::optional<std::size_t>(1)}) {
    const auto receiver = listen({.buffer_bytes = std::size_t{1} << 30, .queue_offset = queue_offset});
    const std::vector<std::byte> packet = test::make_pattern(100, 1);
    const auto burst = std::make_unique<Burst>();
    burst->reset(listen()->locator(), 0);
    burst->add_whole_packet(packet);
    receiver->send(*burst);
    for (const Nanos end = now() + 10 * kSecond; receiver->refusals().empty() && now() < end;)
      receiver->receive();
    ASSERT_EQ(receiver->refusals().size(), 1U);
    EXPECT_TRUE(test::has_pattern(receiver->refusals()[0], 1));
  }
}

TEST_P(Udp, EndpointsOfAHostSendFromTheSamePorts) {
  const auto port_of = [&](std::size_t count) {
    const auto shared = PathSockets::share(loopback, {.count = count, .host_wide = true}).value();
    SocketAddress bound(loopback.locator, 0);
    socklen_t length = bound.size();
    EXPECT_EQ(getsockname((*shared)[1].fd(), bound.get(), &length), 0);
    return std::pair(shared, ip_locator(bound.get())->port);
  };
  const auto one = port_of(2);
  const auto other = port_of(3);
  EXPECT_NE(one.first, other.first);
  EXPECT_EQ(one.second, other.second);
}

TEST_P(Udp, OwnersHaveSocketsOfTheirOwnWhileDescriptorsArePlentiful) {
  const test::DescriptorLimit limit(1024);
  ASSERT_TRUE(limit.is_set());
  const std::array<char, 3> owners{};
  const auto share = [&](std::size_t owner) {
    return PathSockets::share(loopback, {.count = 24, .owner = &owners[owner]}).value();
  };
  const auto first = share(0);
  const auto second = share(1);
  EXPECT_NE(first, second);
  EXPECT_EQ(share(1), second);
  EXPECT_EQ(share(2), first);
}

INSTANTIATE_TEST_SUITE_P(Families, Udp, testing::Values("127.0.0.1", "::1"),
                         [](const auto& family) { return family.index == 0 ? "Ipv4" : "Ipv6"; });

TEST(PortRanges, AreDividedWithoutOverlap) {
  EXPECT_TRUE(receiving_part({100, 101}) == (PortRange{100, 100}) &&
              sending_part({100, 101}) == (PortRange{101, 101}));
  EXPECT_TRUE(receiving_part({1, 65535}) == (PortRange{1, 65471}) && sending_part({1, 65535}).size() == 64);
  EXPECT_EQ(receiving_part({}).size() + sending_part({}).size(), 0U);
}

}  // namespace
}  // namespace spindrift::io
