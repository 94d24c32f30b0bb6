#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

struct IncastResult {
  double efficiency = 0;  // of the bottleneck
  double resent = 0;
};

IncastResult incast(std::size_t senders, std::size_t bytes, int steps,
                    const VirtualFabric::Options& options) {
  RecordCluster cluster(senders + 1, options);
  Nanos total_ns = 0;
  for (int step = 0; step < steps; ++step) {
    for (std::size_t from = 1; from <= senders; ++from) cluster.send(from, 0, bytes);
    total_ns += cluster.finish();
  }
  double repairs = 0;
  double packets = 0;
  for (std::size_t from = 1; from <= senders; ++from) {
    repairs += static_cast<double>(cluster.counters(from).repairs);
    packets += static_cast<double>(cluster.counters(from).packets_sent);
  }
  return {gbps(senders * bytes * steps, total_ns) / options.edge.gbps, repairs / packets};
}

TEST(Congestion, AnIncastIntoAShallowBufferKeepsTheLinkFullAndResendsLittle) {
  constexpr int kSeeds = 4;
  double resent = 0;
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    const IncastResult result =
        incast(7, 256 * kKiB, 20,
               {.seed = seed, .packet_bytes = 8972, .edge = {.gbps = 1, .buffer_bytes = 128 * kKiB}});
    EXPECT_GT(result.efficiency, 0.87);
    resent += result.resent / kSeeds;
  }
  EXPECT_LT(resent, 0.08);
}

TEST(Congestion, AWideIncastIsPacedBelowOnePacket) {
  const IncastResult result = incast(48, 512 * kKiB, 3, {.edge = {.gbps = 10, .buffer_bytes = 160 * kKiB}});
  EXPECT_GT(result.efficiency, 0.85);
  EXPECT_LT(result.resent, 0.35);
}

TEST(Congestion, ADeepBufferIsNotFilled) {
  RecordCluster cluster(2);
  cluster.fabric.host(1).downlink.gbps = 5;
  EXPECT_GT(gbps(16 * kMiB, cluster.transfer(0, 1, 16 * kMiB)), 4.7);
  EXPECT_LT(cluster.fabric.host(1).downlink.peak_queue_bytes, 512 * kKiB);
}

TEST(Congestion, MarksShortenTheQueue) {
  const auto median_rtt_ns = [](std::size_t mark_above_bytes) {
    RecordCluster cluster(2);
    cluster.fabric.host(1).downlink = {.gbps = 5, .mark_above_bytes = mark_above_bytes};
    EXPECT_GT(gbps(16 * kMiB, cluster.transfer(0, 1, 16 * kMiB)), 4.3);
    return cluster.counters(0).rtt_ns.quantile(0.5);
  };
  EXPECT_LT(median_rtt_ns(20 * kKiB), median_rtt_ns(SIZE_MAX) / 2);
}

TEST(Congestion, RandomLossDoesNotCloseTheWindow) {
  RecordCluster cluster(2, {.edge = {.gbps = 25}, .spine = {.gbps = 25, .delay_ns = 20 * kMicrosecond}});
  cluster.fabric.set_loss(0.01);
  EXPECT_GT(gbps(64 * kMiB, cluster.transfer(0, 1, 64 * kMiB)), 0.85 * 25);
}

TEST(Congestion, ALongPathIsFilled) {
  RecordCluster cluster(2, {.edge = {.gbps = 10}, .spine = {.delay_ns = 500 * kMicrosecond}});
  cluster.transfer(0, 1, 8 * kMiB);
  EXPECT_GT(gbps(32 * kMiB, cluster.transfer(0, 1, 32 * kMiB)), 8.5);
}

TEST(Congestion, ALatecomerGetsItsShare) {
  RecordCluster cluster(4, {.spines = 1, .spine = {.gbps = 2}});
  const std::size_t early = cluster.send(0, 2, 32 * kMiB);
  cluster.fabric.run_for(10 * kMillisecond);
  const std::size_t late = cluster.send(1, 3, 32 * kMiB);
  cluster.fabric.run_for(20 * kMillisecond);
  const std::size_t early_before = cluster.missing_bytes(early);
  const std::size_t late_before = cluster.missing_bytes(late);
  cluster.fabric.run_for(50 * kMillisecond);
  const auto early_bytes = static_cast<double>(early_before - cluster.missing_bytes(early));
  const auto late_bytes = static_cast<double>(late_before - cluster.missing_bytes(late));
  EXPECT_NEAR(early_bytes / (early_bytes + late_bytes), 0.5, 0.2);
}

TEST(Congestion, OneThatBeginsBehindAStandingQueueLearnsTheEmptyPath) {
  RecordCluster cluster(4, {.spines = 1, .packet_bytes = 8972, .spine = {.gbps = 0.4}});
  const std::size_t early = cluster.send(0, 2, 80 * kMiB);
  cluster.fabric.run_for(100 * kMillisecond);
  const std::size_t late = cluster.send(1, 3, 80 * kMiB);
  cluster.fabric.run_for(1500 * kMillisecond);
  const std::size_t early_before = cluster.missing_bytes(early);
  const std::size_t late_before = cluster.missing_bytes(late);
  cluster.fabric.spine(0, true).peak_queue_bytes = 0;
  cluster.fabric.run_for(500 * kMillisecond);
  const auto early_bytes = static_cast<double>(early_before - cluster.missing_bytes(early));
  const auto late_bytes = static_cast<double>(late_before - cluster.missing_bytes(late));
  EXPECT_NEAR(early_bytes / (early_bytes + late_bytes), 0.5, 0.1);
  EXPECT_LT(cluster.fabric.spine(0, true).peak_queue_bytes, 256 * kKiB);
}

TEST(Congestion, TheQueueOfALongFlowDoesNotCreep) {
  RecordCluster cluster(2, {.packet_bytes = 8972});
  cluster.fabric.host(1).downlink.gbps = 0.1;
  for (int second = 0; second < 40; ++second) {
    cluster.send(0, 1, 12'500'000);
    cluster.fabric.run_for(990 * kMillisecond);
    if (second == 1) cluster.fabric.host(1).downlink.peak_queue_bytes = 0;
  }
  EXPECT_LT(cluster.fabric.host(1).downlink.peak_queue_bytes, 100 * kKiB);
}

TEST(Congestion, ALongerRouteIsStillFilled) {
  RecordCluster cluster(2, {.packet_bytes = 8972, .edge = {.gbps = 2}});
  cluster.transfer(0, 1, 8 * kMiB);
  for (std::size_t spine = 0; spine < 8; ++spine)
    cluster.fabric.spine(spine / 2, spine % 2 == 0).delay_ns = 3 * kMillisecond;
  cluster.transfer(0, 1, 64 * kMiB);
  EXPECT_GT(gbps(64 * kMiB, cluster.transfer(0, 1, 64 * kMiB)), 1.5);
}

TEST(Congestion, HeavyRandomLossLeavesMostOfTheLink) {
  RecordCluster cluster(2, {.edge = {.gbps = 10}, .spine = {.delay_ns = 100 * kMicrosecond}});
  cluster.fabric.set_loss(0.05);
  cluster.transfer(0, 1, 32 * kMiB);
  EXPECT_GT(gbps(32 * kMiB, cluster.transfer(0, 1, 32 * kMiB)), 5);
}

TEST(Hosts, RanksOfOneHostShareAWindowAndWhatWasLearnt) {
  RecordCluster cluster(
      32, {.packet_bytes = 8972, .spine = {.delay_ns = 500 * kMicrosecond}, .ranks_per_host = 16});
  for (std::size_t rank = 16; rank < 32; ++rank) cluster.send(0, rank, kMiB);
  cluster.fabric.flush(0);
  EXPECT_LT(cluster.counters(0).bytes_sent, 256 * kKiB);
  cluster.finish();
  cluster.fabric.run_for(3 * kSecond);
  ASSERT_EQ(cluster.transport(0).active_peers(), 0U);
  EXPECT_LT(cluster.transfer(0, 16, 512 * kKiB), 2500 * kMicrosecond) << "at most two round trips";
}

TEST(Hosts, AStoppedRankDoesNotHoldUpItsNeighbours) {
  RecordCluster cluster(4, {.ranks_per_host = 2});
  cluster.fabric.host(2).paused_until = cluster.fabric.now() + 10 * kSecond;
  cluster.send(0, 2, 8 * kMiB);
  const std::size_t other = cluster.send(0, 3, 8 * kMiB);
  EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.missing_bytes(other) == 0; }, 10 * kMillisecond));
}

// As when packets to a dead neighbour wait in every socket for its address.
struct CloggedHost final : transport::LocalHost {
  bool still_holds(std::uint8_t /*rail*/, Nanos /*sent_at*/) override { return true; }
};

TEST(Hosts, PacketsThatAreStuckInOurHostDoNotHoldUpOthers) {
  CloggedHost host;
  RecordCluster cluster(2, {.transport = {.local_host = &host}});
  RecordCluster unclogged(2);
  EXPECT_LT(cluster.transfer(0, 1, 64 * kMiB), unclogged.transfer(0, 1, 64 * kMiB) * 5 / 4);

  cluster.fabric.set_loss(1);
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(kMillisecond);
  cluster.fabric.set_loss(0);
  EXPECT_LT(cluster.finish(), 250 * kMillisecond);
}

TEST(Probes, ManySilentPeersCostLittle) {
  RecordCluster cluster(49, {.packet_bytes = 8972});
  for (std::size_t peer = 1; peer < 49; ++peer) {
    cluster.fabric.host(peer).paused_until = cluster.fabric.now() + 150 * kMillisecond;
    cluster.send(0, peer, 8 * kKiB);
  }
  cluster.finish();
  EXPECT_LT(cluster.counters(0).bytes_sent, 48 * 8 * kKiB * 4 / 3);
}

TEST(Acks, AReceiverThatAnswersLateIsSoonLeftAlone) {
  RecordCluster cluster(2);
  for (int step = 0; step < 200; ++step) {
    cluster.fabric.host(1).paused_until = cluster.fabric.now() + kMillisecond;
    cluster.send(0, 1, 1000);
    cluster.fabric.run_for(10 * kMillisecond);
  }
  EXPECT_LT(cluster.counters(0).tail_probes, 40U);
}

TEST(Probes, APeerThatIsOftenLateIsOnlyAsked) {
  RecordCluster cluster(2, {.packet_bytes = 8972});
  for (int step = 0; step < 100; ++step) {
    cluster.fabric.host(1).paused_until = cluster.fabric.now() + 10 * kMillisecond;
    cluster.send(0, 1, 64 * kKiB);
    cluster.fabric.run_for(20 * kMillisecond);
  }
  EXPECT_GT(cluster.counters(0).tail_probes, 90U);
  EXPECT_LT(cluster.counters(0).bytes_sent, 100 * 64 * kKiB * 103 / 100);
}

TEST(Probes, AnAnswerToAnEarlierAttemptOfAProbeShowsALossToo) {
  RecordCluster cluster(2);
  for (int step = 0; step < 20; ++step) {
    cluster.fabric.host(1).paused_until = cluster.fabric.now() + 10 * kMillisecond;
    cluster.send(0, 1, 1000);
    cluster.fabric.run_for(20 * kMillisecond);
  }
  cluster.fabric.host(0).uplink.delay_ns = 400 * kMillisecond;  // longer than probes are ever apart
  cluster.fabric.faults().drops = [dropped = false](std::size_t /*from*/, ByteView packet) mutable {
    return packet.size() > 1000 && !std::exchange(dropped, true);
  };
  EXPECT_LT(cluster.transfer(0, 1, 1000), 2 * kSecond);
}

TEST(Credit, SendersTogetherStayWithinTheBufferOfAStalledReceiver) {
  constexpr std::size_t kBufferBytes = 200 * kKiB;
  RecordCluster cluster(9, {.transport = {.receive_buffer_bytes = kBufferBytes}});
  for (std::size_t from = 1; from < 9; ++from) cluster.send(from, 0, 4 * kMiB);
  cluster.fabric.run_for(kMillisecond);
  const std::uint64_t read_bytes = cluster.counters(0).bytes_received;
  const std::uint64_t read_packets = cluster.counters(0).packets_received;
  cluster.fabric.host(0).paused_until = cluster.fabric.now() + 200 * kMicrosecond;
  cluster.fabric.run_until([&] { return cluster.counters(0).packets_received > read_packets; });
  const std::uint64_t waiting_bytes = cluster.counters(0).bytes_received - read_bytes;
  EXPECT_GT(waiting_bytes, kBufferBytes / 2);
  EXPECT_LT(waiting_bytes, 2 * kBufferBytes);  // a burst and the probes of each sender come on top
  cluster.finish();
}

}  // namespace
}  // namespace spindrift::test
