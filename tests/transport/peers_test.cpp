#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

std::vector<std::byte> capture_first_packet(RecordCluster& cluster) {
  std::vector<std::byte> captured;
  cluster.fabric.faults().drops = [&](std::size_t, ByteView packet) {
    captured.assign(packet.begin(), packet.end());
    return true;
  };
  cluster.send(0, 1, 100);
  cluster.fabric.flush(0);
  cluster.fabric.faults().drops = nullptr;
  return captured;
}

void inject(RecordCluster& cluster, std::size_t host, ByteView packet) {
  cluster.transport(host).handle_datagram({packet, cluster.fabric.now()}, cluster.fabric.now());
}

TEST(Peers, BothSidesMakeFirstContactAtOnceUnderLoss) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    RecordCluster cluster(6, {.seed = seed});
    cluster.fabric.set_loss(0.2);
    for (std::size_t pair = 0; pair < 36; ++pair) {
      if (pair / 6 != pair % 6) cluster.send(pair / 6, pair % 6, 20'000);
    }
    cluster.finish();
    EXPECT_EQ(cluster.counters(0).stray_packets, 0U);
    EXPECT_EQ(cluster.counters(0).peers, 5U);
  }
}

TEST(Peers, PacketsFitTheSmallerInterface) {
  RecordCluster cluster(1, {.packet_bytes = 8972});
  cluster.fabric.options().packet_bytes = 1472;
  cluster.add_host();
  cluster.transfer(0, 1, kMiB);
  EXPECT_EQ(cluster.counters(0).repairs, 0U);
}

TEST(Peers, AnIdleOneGivesUpItsStateAndItsTimersAndComesBack) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, kMiB);
  cluster.fabric.run_for(2 * kSecond);
  for (const std::size_t host : {0, 1}) {
    EXPECT_EQ(cluster.transport(host).active_peers(), 0U);
    EXPECT_EQ(cluster.transport(host).next_deadline(), kNever);
  }
  cluster.transfer(0, 1, kMiB);
  cluster.transfer(1, 0, kMiB);
  EXPECT_LE(sizeof(transport::Peer), 256U);
}

TEST(Peers, ASilentOneFailsAfterTheTimeoutAndOthersGoOn) {
  RecordCluster cluster(3, {.transport = {.peer_timeout_ns = 2 * kSecond}});
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 100 * kSecond;
  const Nanos start = cluster.fabric.now();
  cluster.send(0, 1, 8);
  cluster.send(0, 1, 4 * kMiB);
  const std::size_t other = cluster.send(0, 2, kMiB);
  ASSERT_TRUE(cluster.fabric.run_until([&] { return !cluster.failures.empty(); }));
  EXPECT_NEAR(static_cast<double>(cluster.fabric.now() - start), 2.2 * kSecond, 0.2 * kSecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kTimedOut});
  EXPECT_EQ(cluster.loans_failed, 1U);
  EXPECT_EQ(cluster.loans_out, 0U);
  EXPECT_EQ(cluster.missing_bytes(other), 0U);
  EXPECT_TRUE(cluster.transport(0).drained());
}

TEST(Peers, TimeInWhichWeWereStoppedIsNotHeldAgainstThem) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = 2 * kSecond}});
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 11 * kSecond;
  cluster.send(0, 1, kMiB);
  cluster.fabric.run_for(kMillisecond);
  cluster.fabric.host(0).paused_until = cluster.fabric.now() + 10 * kSecond;
  cluster.finish();
  EXPECT_TRUE(cluster.failures.empty());
}

TEST(Peers, AGoodbyeRepeatsTheLastAck) {
  RecordCluster cluster(2);
  cluster.fabric.faults().drops = [](std::size_t from, ByteView packet) {
    return from == 1 && !header_of(packet).has(wire::kClosing);
  };
  const std::size_t record = cluster.send(0, 1, 20'000);
  cluster.fabric.run_until([&] { return cluster.missing_bytes(record) == 0; });
  cluster.transport(1).say_goodbye();
  cluster.finish();
  EXPECT_EQ(cluster.loans_failed, 0U);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kClosed});
}

TEST(Strangers, APacketForAnotherIncarnationIsCountedAndNotAnswered) {
  RecordCluster cluster(3);
  inject(cluster, 2, capture_first_packet(cluster));
  EXPECT_EQ(cluster.counters(2).stray_packets, 1U);
  EXPECT_EQ(cluster.counters(2).peers, 0U);
  EXPECT_FALSE(cluster.transport(2).wants_to_transmit());
  EXPECT_EQ(cluster.transport(2).next_deadline(), kNever);
}

TEST(Strangers, APacketCutAnywhereIsCountedAndDropped) {
  RecordCluster cluster(2);
  const std::vector<std::byte> packet = capture_first_packet(cluster);
  for (std::size_t bytes = 0; bytes < packet.size(); ++bytes)
    inject(cluster, 1, ByteView(packet).first(bytes));
  EXPECT_EQ(cluster.counters(1).malformed_packets, packet.size());
  EXPECT_EQ(cluster.counters(1).packets_received, 0U);
  cluster.finish();
}

TEST(Strangers, AnAckForWhatWasNeverSentIsRefused) {
  RecordCluster cluster(2);
  std::vector<std::byte> ack;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView packet) {
    if (from == 1) ack.assign(packet.begin(), packet.end());
    return false;
  };
  cluster.transfer(0, 1, kMiB);
  wire::Packet parsed;
  ASSERT_TRUE(wire::parse_packet(ack, parsed));
  const std::uint32_t too_far = parsed.ack.header.next_expected + 5;
  std::memcpy(&ack[sizeof(wire::Header)], &too_far, sizeof(too_far));
  inject(cluster, 0, ack);
  EXPECT_EQ(cluster.counters(0).malformed_packets, 1U);
  cluster.transfer(0, 1, kMiB);
}

}  // namespace
}  // namespace spindrift::test
