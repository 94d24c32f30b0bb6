// Hosts that send from the transport's own pages, and that join the packets which they receive.

#include <algorithm>
#include <deque>
#include <set>

#include "crypto/keyring.h"
#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

TEST(SendBuffer, ALoanComesBackOnceItHasLeftAndIsRetransmittedFromTheCopy) {
  for (const bool checksums : {false, true}) {
    RecordCluster cluster(2, {.packet_bytes = 1472, .checksums = checksums, .zero_copy = true});
    cluster.lets_copy = true;
    cluster.fabric.set_loss(1);
    cluster.send(0, 1, 40 * kKiB);
    cluster.fabric.flush(0);
    EXPECT_EQ(cluster.loans_out, 0U);
    EXPECT_FALSE(cluster.transport(0).drained());
    cluster.fabric.set_loss(0.1);
    cluster.finish();
    EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.transport(0).drained(); }));
  }
}

TEST(SendBuffer, ItsCopyCanBeCutAgainForANarrowerPath) {
  RecordCluster cluster(2, {.packet_bytes = 8972, .zero_copy = true});
  cluster.lets_copy = true;
  cluster.fabric.faults().max_packet_bytes = 1472;
  cluster.transfer(0, 1, 60 * kKiB);
  EXPECT_GT(cluster.counters(0).repairs, 0U);
}

TEST(SendBuffer, ASealedPacketIsNoCopyToRetransmit) {
  const auto keyring = crypto::make_keyring({1}).value();
  RecordCluster cluster(2, {.transport = {.keyring = keyring.get()}, .zero_copy = true});
  cluster.lets_copy = true;
  cluster.fabric.set_loss(0.2);
  cluster.send(0, 1, 60 * kKiB);
  cluster.fabric.flush(0);
  EXPECT_EQ(cluster.loans_out, 1U);
  cluster.finish();
}

TEST(SendBuffer, ACleanStreamUsesTwoBlocksAndAPauseFreesThem) {
  RecordCluster cluster(2, {.edge = {.gbps = 10}, .zero_copy = true});
  cluster.transfer(0, 1, 32 * kMiB);
  EXPECT_EQ(cluster.fabric.pages().allocations(), 2U);
  cluster.fabric.run_for(3 * kSecond);
  EXPECT_EQ(cluster.fabric.pages().blocks(), 0U);
}

TEST(SendBuffer, ItStaysInTheCacheOnlyWhereThatIsFaster) {
  for (const bool cached_is_faster : {true, false}) {
    transport::SendBuffer buffer(std::pmr::new_delete_resource());
    std::deque<const std::byte*> cache;
    int hits = 0;
    for (int burst = 0; burst < 4000; ++burst) {
      const std::byte* start = buffer.take(60 * kKiB, 0).bytes.data();
      const bool hit = std::ranges::count(cache, start) > 0;
      hits += hit;
      buffer.note_layout_time(hit == cached_is_faster ? 2000 : 6000, 60 * kKiB);
      cache.push_back(start);
      if (cache.size() > 8) cache.pop_front();
    }
    EXPECT_NEAR(hits, cached_is_faster ? 4000 : 0, 400);
  }
}

TEST(SendBuffer, WhatAStalledInterfaceHoldsIsNotWrittenOver) {
  RecordCluster cluster(2, {.rails = 2, .zero_copy = true});
  cluster.transfer(0, 1, 4 * kMiB);
  cluster.fabric.host(0).uplink.busy_until = cluster.fabric.now() + kSecond;
  EXPECT_LT(cluster.transfer(0, 1, 32 * kMiB), kSecond);
  cluster.fabric.run_for(2 * kSecond);
  EXPECT_GT(cluster.counters(1).duplicates, 0U) << "they left in the end";
  EXPECT_EQ(cluster.fabric.overwritten_packets(), 0U);
}

TEST(SendBuffer, AStoppedPeerDoesNotStopTheOthers) {
  RecordCluster cluster(12, {.zero_copy = true});
  for (std::size_t stopped = 2; stopped < 12; ++stopped) {
    cluster.fabric.host(stopped).paused_until = cluster.fabric.now() + 10 * kSecond;
    cluster.send(0, stopped, 32 * kKiB);  // which holds on to a block
    const std::size_t record = cluster.send(0, 1, 3 * kMiB);
    EXPECT_TRUE(
        cluster.fabric.run_until([&] { return cluster.missing_bytes(record) == 0; }, 10 * kMillisecond));
  }
  EXPECT_EQ(cluster.fabric.pages().blocks(), 8U);
  cluster.finish();
}

TEST(SendBuffer, WithoutMemoryForItEverythingIsStillDelivered) {
  RecordCluster cluster(2, {.transport = {.send_pages = std::pmr::null_memory_resource()}});
  cluster.lets_copy = true;
  cluster.transfer(0, 1, kMiB);
  EXPECT_EQ(cluster.counters(0).repairs, 0U);
}

TEST(SendBuffer, OnlyTheLostPacketsOfATrainAreRetransmitted) {
  for (const bool zero_copy : {false, true}) {
    RecordCluster cluster(2, {.spines = 1, .packet_bytes = 1472, .zero_copy = zero_copy});
    cluster.lets_copy = true;
    cluster.transfer(0, 1, 100);
    cluster.fabric.run_for(kMillisecond);
    cluster.fabric.faults().drops = [sent = 0](std::size_t from, ByteView) mutable {
      return from == 0 && std::set{1, 7, 8, 9, 20}.contains(++sent);
    };
    cluster.transfer(0, 1, 60 * kKiB);
    EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.transport(0).drained(); }));
    EXPECT_EQ(cluster.counters(0).repairs, 5U);
    EXPECT_EQ(cluster.counters(1).duplicates, 0U);
  }
}

TEST(PacketTrains, JoinedPacketsReachTheSinkAsFewFragments) {
  RecordCluster cluster(2, {.spines = 1, .packet_bytes = 1472, .coalescing_ns = 50 * kMicrosecond});
  cluster.transfer(0, 1, 4 * kMiB);
  EXPECT_LT(cluster.fragments, cluster.counters(1).packets_received / 4);
  EXPECT_EQ(cluster.counters(1).packets_received, cluster.counters(0).packets_sent);
}

TEST(PacketTrains, EveryByteComesOnceWhateverIsLostOrRepeated) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    RecordCluster cluster(
        2, {.seed = seed, .spines = 1 + seed % 2, .packet_bytes = 1472, .coalescing_ns = 50 * kMicrosecond});
    cluster.fabric.set_loss(0.02);
    cluster.fabric.faults() = {.duplication = 0.02, .reordering = 0.02};
    for (const std::size_t bytes : {10 * kKiB, 60 * kKiB, kMiB, 16 * kKiB, 300 * kKiB})
      cluster.send(0, 1, bytes);
    cluster.finish();
    EXPECT_GT(cluster.fabric.joined_packets(), 0U);
  }
}

}  // namespace
}  // namespace spindrift::test
