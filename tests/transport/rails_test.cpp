#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

TEST(Rails, TwoCarryTwiceAsMuchAndUnequalOnesAddUp) {
  RecordCluster cluster(2, {.edge = {.gbps = 2}, .rails = 2});
  EXPECT_GT(gbps(8 * kMiB, cluster.transfer(0, 1, 8 * kMiB)), 1.8 * 2);
  cluster.fabric.host(1).downlink.gbps = 0.5;
  EXPECT_GT(gbps(8 * kMiB, cluster.transfer(0, 1, 8 * kMiB)), 0.88 * 2.5);
  EXPECT_EQ(cluster.counters(0).rail_failures, 0U);
}

TEST(Rails, EitherMayFailInMidTransferAndIsTakenBack) {
  for (const unsigned cut : {0, 1}) {
    RecordCluster cluster(2, {.edge = {.gbps = 2}, .rails = 2});
    cluster.send(0, 1, 4 * kMiB);
    cluster.send(1, 0, 4 * kMiB);
    cluster.fabric.run_for(2 * kMillisecond);
    cluster.fabric.faults().cut_rails = 1U << cut;
    EXPECT_LT(cluster.finish(), 40 * kMillisecond);
    EXPECT_EQ(cluster.counters(0).rail_failures, 1U);

    cluster.fabric.faults().cut_rails = 0;
    cluster.fabric.run_for(600 * kMillisecond);
    const std::uint64_t bytes = cluster.counters(0).bytes_by_rail[cut];
    cluster.transfer(0, 1, 4 * kMiB);
    EXPECT_GT(cluster.counters(0).bytes_by_rail[cut] - bytes, kMiB);
    EXPECT_TRUE(cluster.failures.empty());
  }
}

// Until its first ACK, a slow rail cannot be told from a dead one.
TEST(Rails, ASlowOneCarriesItsShareEvenIfItSeemedDeadAtFirst) {
  for (const double gbps : {0.1, 0.5, 1.0, 2.0}) {
    RecordCluster cluster(2, {.edge = {.gbps = gbps}, .rails = 2});
    cluster.send(0, 1, 8 * kMiB);
    cluster.send(1, 0, 8 * kMiB);
    const double one_rail_ns = 8.0 * 8 * kMiB / gbps;
    EXPECT_LT(static_cast<double>(cluster.finish()), one_rail_ns * 2 / 3) << gbps;
    for (const std::size_t rail : {0, 1})
      EXPECT_GT(cluster.counters(0).bytes_by_rail[rail], 3 * kMiB) << gbps;
    EXPECT_LE(cluster.counters(0).rail_failures, 1U) << gbps;
    EXPECT_TRUE(cluster.failures.empty());
  }
}

TEST(Rails, FirstContactFindsTheOnlyOneThatLeadsAnywhereAndRemembersIt) {
  for (unsigned real = 0; real < 4; ++real) {
    RecordCluster cluster(
        2, {.transport = {.rails = {{}, {}, {.standby = true}, {.standby = true}}}, .rails = 4});
    cluster.fabric.faults().cut_rails = ~(1U << real);
    EXPECT_LT(cluster.transfer(0, 1, 100'000), 5 * kMillisecond);
    cluster.fabric.run_for(3 * kSecond);
    ASSERT_EQ(cluster.transport(0).active_peers(), 0U);
    EXPECT_LT(cluster.transfer(0, 1, 8), 20 * kMicrosecond);
  }
}

// Its host answers only the first of them with an ICMP error.
TEST(Rails, EachRoundOfPacketsToASilentPeerBeginsWithThePingThatAsksItsHost) {
  RecordCluster cluster(2, {.edge = {.gbps = 2}, .rails = 3});
  cluster.send(0, 1, 4 * kMiB);
  cluster.fabric.run_for(2 * kMillisecond);
  cluster.fabric.faults().cut_rails = ~0U;
  cluster.fabric.run_for(100 * kMillisecond);
  int rounds = 0;
  Burst burst;
  for (Nanos now = cluster.fabric.now(); now < cluster.fabric.now() + 2 * kSecond; now += kMillisecond) {
    cluster.transport(0).handle_timeouts(now, now);
    for (bool first = true; cluster.transport(0).poll_transmit(now, burst); first = false) {
      ASSERT_EQ(burst.wants_errors(), first) << rounds;
      rounds += first;
    }
  }
  EXPECT_GE(rounds, 8);
}

TEST(Rails, AStandbyCarriesDataOnlyWhileItHasTo) {
  RecordCluster cluster(2, {.transport = {.rails = {{}, {.standby = true}}}, .rails = 2});
  const auto standby_bytes = [&] { return cluster.counters(0).bytes_by_rail[1]; };
  cluster.transfer(0, 1, kMiB);
  EXPECT_EQ(standby_bytes(), 0U);
  cluster.fabric.faults().cut_rails = 1;
  cluster.transfer(0, 1, kMiB);
  cluster.fabric.faults().cut_rails = 0;
  cluster.fabric.run_for(600 * kMillisecond);
  cluster.transfer(0, 1, kMiB);
  const std::uint64_t bytes = standby_bytes();
  cluster.transfer(0, 1, kMiB);
  EXPECT_EQ(standby_bytes(), bytes);
}

TEST(Rails, ASearchForTheSizeMovesFromASilentOneToWhereDataIsLost) {
  RecordCluster cluster(2, {.packet_bytes = 8972, .rails = 2});
  transport::SenderResources resources({}, 8972, 1);
  const Address& own = cluster.fabric.host(0).directory.address(link::kSelf);
  const Address& peer = cluster.fabric.host(1).directory.address(link::kSelf);
  transport::HostTable hosts(resources.config, own);
  transport::RemoteHost& host = hosts.acquire(peer);
  transport::SignalQueue signals(4, resources.random);
  transport::RailSet rails(resources, signals, own, peer, host);
  transport::SizeSearch search(signals, rails, host);
  search.suspect(0, kSecond);
  search.suspect(1, kSecond);
  EXPECT_EQ(search.rail(), 0);
  const Nanos unanswered_at = search.deadline();
  search.handle_timeout(true, unanswered_at);
  search.suspect(1, unanswered_at);
  EXPECT_EQ(search.rail(), 1);
}

TEST(Rails, AStoppedPeerCostsNone) {
  RecordCluster cluster(2, {.rails = 2});
  cluster.send(0, 1, 8 * kMiB);
  cluster.fabric.run_for(300 * kMicrosecond);
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 5 * kSecond;
  cluster.finish();
  EXPECT_EQ(cluster.counters(0).rail_failures, 0U);
}

TEST(Rails, WithAllCutThePeerTimesOutNoSooner) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = 4 * kSecond}, .rails = 3});
  cluster.send(0, 1, 8 * kMiB);
  cluster.fabric.run_for(300 * kMicrosecond);
  cluster.fabric.faults().cut_rails = 7;
  const Nanos start = cluster.fabric.now();
  ASSERT_TRUE(cluster.fabric.run_until([&] { return cluster.loans_failed == 1; }));
  EXPECT_NEAR(static_cast<double>(cluster.fabric.now() - start), 4.2 * kSecond, 0.3 * kSecond);
}

TEST(Rails, EachIsReachedFromOurNearestInterface) {
  const auto at = [](std::uint8_t network, std::uint8_t host) {
    return Locator{.type = Locator::Type::kIpv4, .host = {10, network, 0, host}};
  };
  const transport::Config config{.rails = {{24}, {24}, {24}}};
  const Address own{.locators = {at(200, 1), at(7, 2), at(7, 3)}};
  const Address peer{.locators = {at(201, 9), at(7, 3 + 8), at(7, 2 + 4)}};
  for (std::size_t rail = 0; rail < 3; ++rail)
    EXPECT_EQ(transport::plan_route(config, own, peer, rail).local, rail);
  EXPECT_EQ(transport::plan_route(config, own, {.locators = {at(6, 1)}}, 0).local, 1);
}

}  // namespace
}  // namespace spindrift::test
