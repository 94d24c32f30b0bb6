#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

// Drops the chosen data packets of host 0, counted from 0.
void drop_data_packets(VirtualFabric& fabric, std::size_t first, std::size_t count) {
  fabric.faults().drops = [=, seen = std::size_t{0}](std::size_t from, ByteView packet) mutable {
    return from == 0 && header_of(packet).has(wire::kHasData) && seen++ - first < count;
  };
}

void warm_up(RecordCluster& cluster) {
  for (int round = 0; round < 40; ++round) {
    cluster.transfer(0, 1, 8);
    cluster.transfer(1, 0, 8);
  }
  cluster.fabric.run_for(kMillisecond);
}

TEST(Delivery, TheFirstPacketCarriesData) {
  RecordCluster cluster(2);
  EXPECT_LT(cluster.transfer(0, 1, 8), 7 * kMicrosecond);  // one way
  EXPECT_EQ(cluster.counters(0).packets_sent, 1U);
}

TEST(Delivery, EverySizeAroundThePacketBoundariesArrives) {
  for (const std::uint16_t packet_bytes : std::array<std::uint16_t, 3>{1200, 1472, 8972}) {
    RecordCluster cluster(2, {.packet_bytes = packet_bytes});
    for (std::size_t bytes = 0; bytes < 20'000;) {
      cluster.send(0, 1, bytes);
      const bool near_boundary = bytes % packet_bytes + 200 > packet_bytes;
      bytes += near_boundary ? 1 : 97;
    }
    cluster.finish();
    cluster.fabric.run_for(kMillisecond);
    EXPECT_EQ(cluster.counters(0).repairs, cluster.counters(1).duplicates) << "a packet was too large";
  }
}

TEST(Delivery, ExactlyOnceUnderLossReorderingDuplicationAndPauses) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    RecordCluster cluster(3, {.seed = seed, .packet_bytes = 1472});
    cluster.fabric.set_loss(seed % 4 == 0 ? 0.3 : 0.03);
    cluster.fabric.faults() = {.duplication = 0.05, .reordering = 0.1, .pausing = 0.002};
    Random random(seed);
    for (int record = 0; record < 60; ++record) {
      const std::size_t from = random.below(3);
      cluster.send(from, (from + 1 + random.below(2)) % 3, random.below(1U << random.below(19)));
      if (random.chance(0.3)) cluster.fabric.run_for(random.below(300'000));
    }
    cluster.finish();
    EXPECT_GT(cluster.counters(0).duplicates + cluster.counters(1).duplicates, 0U);
    EXPECT_TRUE(cluster.failures.empty());
  }
}

TEST(Delivery, TheSameSeedGivesTheSameRun) {
  const auto run = [](std::uint64_t seed) {
    RecordCluster cluster(2, {.seed = seed});
    cluster.fabric.set_loss(0.05);
    return cluster.transfer(0, 1, kMiB);
  };
  EXPECT_EQ(run(7), run(7));
  EXPECT_NE(run(7), run(8));
}

TEST(Delivery, SequenceNumbersWrap) {
  RecordCluster cluster(2, {.transport = {.first_sequence = UINT32_MAX - 100}});
  cluster.fabric.set_loss(0.1);
  cluster.transfer(0, 1, 2 * kMiB);
  EXPECT_GT(cluster.counters(1).out_of_order_packets, 0U);
}

TEST(Delivery, AGapThatStaysHoldsTheSenderWithinTheReceiversWindow) {
  RecordCluster cluster(2, {.packet_bytes = 1200, .transport = {.first_sequence = 63}});
  cluster.fabric.faults().drops = [](std::size_t from, ByteView packet) {
    return from == 0 && header_of(packet).sequence == 63;
  };
  cluster.send(0, 1, 48 * kMiB);
  cluster.fabric.run_for(50 * kMillisecond);
  EXPECT_GE(cluster.counters(1).out_of_order_packets, wire::kWindowPackets - 65);
  EXPECT_LT(cluster.counters(1).out_of_order_packets, wire::kWindowPackets);
  EXPECT_EQ(cluster.counters(1).stray_packets, 0U);
  cluster.fabric.faults().drops = nullptr;
  cluster.finish();
}

TEST(Repair, OneLossInAStreamCostsOneResend) {
  RecordCluster cluster(2);
  drop_data_packets(cluster.fabric, 100, 1);
  cluster.transfer(0, 1, 2 * kMiB);
  EXPECT_EQ(cluster.counters(0).repairs, 1U);
  EXPECT_EQ(cluster.counters(0).tail_probes, 0U);
}

TEST(Repair, ALoneMessageIsResentOnAnotherPathWithinAFewRoundTrips) {
  RecordCluster cluster(2);
  warm_up(cluster);
  std::vector<int> paths;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView packet) {
    if (from == 0) paths.push_back(header_of(packet).path);
    return paths.size() == 1;
  };
  EXPECT_LT(cluster.transfer(0, 1, 8), 5 * 12 * kMicrosecond);
  ASSERT_EQ(paths.size(), 2U);
  EXPECT_NE(paths[0], paths[1]);
}

TEST(Repair, OneProbeRevealsAWholeLostBurst) {
  RecordCluster cluster(2);
  warm_up(cluster);
  drop_data_packets(cluster.fabric, 0, 8);
  EXPECT_LT(cluster.transfer(0, 1, 30'000), 150 * kMicrosecond);
  EXPECT_EQ(cluster.counters(0).tail_probes, 1U);
  EXPECT_EQ(cluster.counters(0).repairs, 8U);
}

TEST(Repair, APausedReceiverCostsOnlyProbes) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 4 * kMiB);
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 5 * kSecond;
  cluster.transfer(0, 1, 4 * kMiB);
  EXPECT_LE(cluster.counters(0).repairs, cluster.counters(0).tail_probes);
  EXPECT_LT(cluster.counters(0).repairs, 50U);
  EXPECT_LT(cluster.counters(0).rtt_ns.quantile(1), kMillisecond);  // the pause did not read as a queue
}

TEST(Repair, ReorderingWithinPathsSoonStopsCausingResends) {
  RecordCluster cluster(2);
  cluster.fabric.faults() = {.reordering = 0.2, .reorder_ns = 50 * kMicrosecond};
  cluster.transfer(0, 1, 32 * kMiB);
  EXPECT_GT(cluster.counters(0).spurious_repairs, 0U);
  EXPECT_LT(cluster.counters(0).repairs, cluster.counters(0).packets_sent / 50);
}

TEST(Queues, FirstPartsShrinkOnlyBehindSeveralRoundTripsOfData) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 8 * kMiB);
  const auto room_bytes = [&] {
    return cluster.transport(0).round_trip_room_bytes(cluster.fabric.peer(0, 1));
  };
  const std::uint64_t idle_bytes = room_bytes();
  ASSERT_GT(idle_bytes, 16 * kKiB);
  cluster.send(0, 1, 2 * idle_bytes);
  EXPECT_EQ(room_bytes(), idle_bytes);
  cluster.send(0, 1, 2 * idle_bytes);
  EXPECT_EQ(room_bytes(), 0U);
  cluster.finish();
}

TEST(Acks, RideOnRepliesAndGoAloneWithoutOne) {
  RecordCluster cluster(2);
  warm_up(cluster);
  EXPECT_EQ(cluster.counters(1).lone_acks_sent, 0U);
  EXPECT_EQ(cluster.counters(0).lone_acks_sent, 1U);
  EXPECT_TRUE(cluster.transport(0).drained() && cluster.transport(1).drained());
}

TEST(Acks, WaitForASlowReplyOnceNothingHasBeenLostForLong) {
  RecordCluster cluster(2);
  const auto lone_acks_in = [&](int exchanges) {
    const std::uint64_t before = cluster.counters(1).lone_acks_sent;
    for (int left = exchanges; left > 0; --left) {
      cluster.transfer(0, 1, 100);
      cluster.fabric.run_for(60 * kMicrosecond);
      cluster.transfer(1, 0, 100);
    }
    return cluster.counters(1).lone_acks_sent - before;
  };
  EXPECT_EQ(lone_acks_in(100), 100U);
  lone_acks_in(1000);
  EXPECT_EQ(lone_acks_in(100), 0U);
  EXPECT_EQ(cluster.counters(0).tail_probes, 0U);

  cluster.fabric.faults().drops = [first = true](std::size_t, ByteView) mutable {
    return std::exchange(first, false);
  };
  EXPECT_LT(cluster.transfer(0, 1, 100), 300 * kMicrosecond);
  EXPECT_EQ(cluster.counters(0).repairs, 1U);
  EXPECT_GT(lone_acks_in(100), 90U) << "after a loss, probes are prompt again";
}

TEST(Acks, FollowFullPacketsInTheSameSend) {
  RecordCluster cluster(2, {.packet_bytes = 1472});
  std::uint64_t without_data = 0;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView packet) {
    without_data += from == 0 && !header_of(packet).has(wire::kHasData) ? 1 : 0;
    return false;
  };
  cluster.send(0, 1, 4 * kMiB);
  cluster.transfer(1, 0, 4 * kMiB);
  EXPECT_GT(without_data, cluster.counters(0).lone_acks_sent);
  EXPECT_EQ(cluster.counters(1).malformed_packets, 0U);
  EXPECT_EQ(cluster.counters(0).repairs, cluster.counters(1).duplicates) << "a packet was lost";
}

TEST(Packing, TheFirstFewOfARunLeaveAtOnceAndTheRestShareAPacket) {
  RecordCluster cluster(2);
  for (std::uint64_t sent = 1; sent <= 50; ++sent) {
    cluster.send(0, 1, 8);
    cluster.fabric.flush(0);
    EXPECT_EQ(cluster.counters(0).packets_sent, std::min<std::uint64_t>(sent, 3));
  }
  EXPECT_TRUE(cluster.transport(0).holds_messages());
  cluster.finish();
  EXPECT_EQ(cluster.counters(0).packets_sent, 4U);

  cluster.send(0, 1, 8);
  cluster.fabric.flush(0);
  EXPECT_EQ(cluster.counters(0).packets_sent, 5U);
}

TEST(Packing, AfterALongRunOnlyTheFirstLeavesAlone) {
  RecordCluster cluster(2);
  const auto sent_at_once = [&](int messages) {
    const std::uint64_t before = cluster.counters(0).packets_sent;
    for (int count = 0; count < messages; ++count) {
      cluster.send(0, 1, 8);
      cluster.fabric.flush(0);
    }
    const std::uint64_t packets = cluster.counters(0).packets_sent - before;
    cluster.finish();
    return packets;
  };
  EXPECT_EQ(sent_at_once(50), 3U);
  EXPECT_EQ(sent_at_once(3), 1U);
  EXPECT_EQ(sent_at_once(3), 3U);
}

TEST(Packing, TheEndOfALoneMessageIsNotHeld) {
  RecordCluster cluster(2, {.packet_bytes = 1472});
  cluster.send(0, 1, 15'000);
  cluster.fabric.flush(0);
  EXPECT_GT(cluster.counters(0).bytes_sent, 15'000U);
  EXPECT_FALSE(cluster.transport(0).holds_messages());
}

TEST(Packing, CopiesForAStalledPeerAreBoundedAndStopNoOther) {
  RecordCluster cluster(3);
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + kSecond;
  std::size_t bytes = 0;
  for (; cluster.transport(0).has_room(cluster.fabric.peer(0, 1)); bytes += 1000) cluster.send(0, 1, 1000);
  EXPECT_LT(bytes, 4 * kMiB);
  EXPECT_TRUE(cluster.transport(0).has_room(cluster.fabric.peer(0, 2)));
  cluster.finish();
  EXPECT_TRUE(cluster.transport(0).has_room(cluster.fabric.peer(0, 1)));
}

TEST(Lanes, ASmallMessageOvertakesQueuedBulk) {
  RecordCluster cluster(2);
  const std::size_t bulk = cluster.send(0, 1, 16 * kMiB);
  cluster.fabric.run_for(200 * kMicrosecond);
  const Nanos sent_at = cluster.fabric.now();
  const std::size_t small = cluster.send(0, 1, 8);
  cluster.finish();
  EXPECT_LT(8 * (cluster.delivered_at(small) - sent_at), cluster.delivered_at(bulk) - sent_at);
}

TEST(LateAcks, OneThatSatOutAnOutageDoesNotPutOffRepairs) {
  RecordCluster cluster(2);
  Packets held;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView packet) {
    if (from == 1) held.emplace_back(packet.begin(), packet.end());
    return from == 1 || !held.empty();
  };
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(kMillisecond);
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(20 * kSecond);
  cluster.fabric.faults().drops = nullptr;
  inject(cluster, 0, held.at(0));
  EXPECT_LT(cluster.finish(), 300 * kMillisecond);
}

}  // namespace
}  // namespace spindrift::test
