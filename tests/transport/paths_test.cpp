#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

std::size_t paths_used(const transport::Counters& counters) {
  return counters.packets_by_path.size() - std::ranges::count(counters.packets_by_path, 0);
}

TEST(Paths, OneTransferFillsEverySpine) {
  for (const double spine_gbps : {0.5, 10.0}) {
    RecordCluster cluster(2,
                          {.packet_bytes = 8972, .spine = {.gbps = spine_gbps, .buffer_bytes = 512 * kKiB}});
    EXPECT_GT(gbps(32 * kMiB, cluster.transfer(0, 1, 32 * kMiB)), 0.85 * 4 * spine_gbps);
    EXPECT_GT(paths_used(cluster.counters(0)), 48U);
    EXPECT_LT(cluster.counters(0).repairs, cluster.counters(0).packets_sent / 20);  // the start overshoots
  }
}

TEST(Paths, AQuietPeerGetsFew) {
  RecordCluster cluster(2);
  for (int round = 0; round < 10; ++round) cluster.transfer(0, 1, 100);
  EXPECT_LE(paths_used(cluster.counters(0)), 4U);
}

TEST(Paths, OneIsEnough) {
  RecordCluster cluster(2, {.transport = {.paths = 1}});
  cluster.fabric.set_loss(0.05);
  cluster.transfer(0, 1, kMiB);
  EXPECT_EQ(paths_used(cluster.counters(0)), 1U);
}

TEST(Paths, ASlowSpineIsAvoidedAndIsNotTakenForCongestion) {
  RecordCluster cluster(2, {.spine = {.gbps = 10}});
  cluster.fabric.spine(0, true).gbps = 0.5;
  EXPECT_GT(gbps(64 * kMiB, cluster.transfer(0, 1, 64 * kMiB)), 0.8 * 30);
}

TEST(Paths, ASlowReturnSpineIsAvoided) {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    RecordCluster cluster(2, {.seed = seed, .spine = {.gbps = 10}});
    cluster.fabric.spine(0, false).delay_ns = 500 * kMicrosecond;
    EXPECT_GT(gbps(32 * kMiB, cluster.transfer(0, 1, 32 * kMiB)), 0.8 * 40);
    std::uint64_t all_bytes = 0;
    for (std::size_t spine = 0; spine < 4; ++spine)
      all_bytes += cluster.fabric.spine(spine, false).carried_bytes;
    EXPECT_LT(cluster.fabric.spine(0, false).carried_bytes, all_bytes / 8);
  }
}

// Probes draw their paths at random, so several in a row may meet the cut.
TEST(Paths, ACutSpineStallsNothingForLongInEitherDirection) {
  std::vector<Nanos> stalls_ns;
  for (std::size_t seed = 1; seed <= 32; ++seed) {
    const std::size_t cut = seed % 8;
    RecordCluster cluster(2, {.seed = seed});
    for (int round = 0; round < 20; ++round) cluster.transfer(0, 1, 128 * kKiB);
    cluster.fabric.spine(cut % 4, true).loss = cut < 4 ? 0 : 1;
    cluster.fabric.spine(cut % 4, false).loss = 1;
    Nanos longest_ns = 0;
    for (int round = 0; round < 100; ++round)
      longest_ns = std::max(longest_ns, cluster.transfer(0, 1, 128 * kKiB));
    stalls_ns.push_back(longest_ns);
  }
  std::ranges::sort(stalls_ns);
  EXPECT_LT(stalls_ns[stalls_ns.size() * 3 / 4], 2 * kMillisecond);
  EXPECT_LT(stalls_ns.back(), 10 * kMillisecond);
}

TEST(Paths, FirstContactFindsTheOnlyLiveSpine) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    RecordCluster cluster(2, {.seed = seed});
    for (std::size_t spine = 0; spine < 3; ++spine) {
      cluster.fabric.spine(spine, true).loss = cluster.fabric.spine(spine, false).loss = 1;
    }
    cluster.transfer(0, 1, 100 * kKiB);
    EXPECT_TRUE(cluster.failures.empty());
  }
}

TEST(Paths, ADeadSpineIsRestedAndTakenBackWhenItHeals) {
  RecordCluster cluster(2, {.spine = {.gbps = 1}});
  VirtualLink& spine = cluster.fabric.spine(2, true);
  spine.loss = 1;
  cluster.transfer(0, 1, 32 * kMiB);
  EXPECT_GT(cluster.counters(0).path_rests, 0U);
  EXPECT_LT(cluster.counters(0).repairs, cluster.counters(0).packets_sent / 30);

  spine.loss = 0;
  cluster.fabric.run_for(900 * kMillisecond);
  cluster.transfer(0, 1, 16 * kMiB);
  EXPECT_GT(spine.carried_bytes, 3 * kMiB);
}

}  // namespace
}  // namespace spindrift::test
