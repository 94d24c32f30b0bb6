// No default may decide the winner.

#include "sim/scenarios.h"

namespace spindrift::sim {
namespace {

const std::string kIdleSwitch = " fabric.tiers=1 fabric.hosts=8 fabric.link_speed=400G ";

TEST(SoftwareStacks, TheyAreCloseOnAnIdleSwitch) {
  for (const std::string work :
       {"flow=0:1:8", "flow=0:1:64KB", "flow=0:1:1MB", "flow=0:1:50MB", "workload.kind=ring",
        "workload.kind=all-to-all workload.size=1MB", "workload.kind=permutation"}) {
    const double ratio = ran("transport=spindrift" + kIdleSwitch + work).span_us /
                         ran("transport=tcp" + kIdleSwitch + work).span_us;
    EXPECT_LT(std::max(ratio, 1 / ratio), 1.5) << work;
  }
}

TEST(SoftwareStacks, TheDefaultCostsGiveWhatWasMeasured) {
  const std::string words = "transport=spindrift" + kIdleSwitch + "fabric.link_delay=0 ";
  EXPECT_NEAR(ran(words + "flow=0:1:8").fct_us.max / 2, 6.3, 0.2);
  EXPECT_NEAR(ran(words + "flow=0:1:100MB fabric.payload=8930").goodput_gbps, 39, 2);
  EXPECT_NEAR(ran(words + "flow=0:1:100MB fabric.payload=1420").goodput_gbps, 35, 2);
}

TEST(SoftwareStacks, EachCostIsPaidByBothAndByNoNic) {
  const std::string words = kIdleSwitch + "flow=0:1:1MB host.kernel=off ";
  for (const std::string cost : {"host.kernel=on", "host.kernel_delay=20us", "host.call_cost=20us",
                                 "host.packet_cost=1us", "host.byte_cost=1ns/B", "host.coalescing=50us"}) {
    const auto slowing = [&](const std::string& stack) {
      return ran(stack + words + cost).span_us / ran(stack + words).span_us;
    };
    for (const std::string stack : {"transport=spindrift", "transport=tcp"})
      EXPECT_GT(slowing(stack), 1.5) << stack << cost;
    for (const std::string stack : {"transport=srd", "transport=roce", "transport=ib"})
      EXPECT_EQ(slowing(stack), 1) << stack << cost;
  }
}

TEST(Rivals, MarkingFollowsTheSpeedOfEachLink) {
  const std::string words = "transport=roce fabric.link_speed=100G fabric.uplink_speed=400G ";
  const SwitchRules rules = rules_for(scenario_of(words));
  EXPECT_EQ(std::pair(rules.marking[0].min_bytes, rules.marking[0].max_bytes),
            std::pair(400'000U, 1'600'000U));
  EXPECT_EQ(std::pair(rules.marking[1].min_bytes, rules.marking[1].max_bytes),
            std::pair(1'600'000U, 6'400'000U));
  EXPECT_EQ(rules_for(scenario_of(words + "fabric.ecn_min=5KB")).marking[1].min_bytes, 5'000U);
}

TEST(Rivals, MoreConnectionsSpreadAFlowOverMorePaths) {
  const std::string words =
      " fabric.hosts=2 fabric.tiers=2 fabric.hosts_per_leaf=1 fabric.leaf_uplinks=4 fabric.uplink_speed=5G "
      "flow=0:1:8MB";
  for (const std::string setting : {"transport=roce roce.queue_pairs=",
                                    "transport=tcp tcp.cc=dctcp fabric.buffer=4MB tcp.connections="}) {
    EXPECT_LT(ran(setting + "1" + words).goodput_gbps, 5) << setting;
    const Ran spread = ran(setting + "16" + words);
    EXPECT_GT(spread.goodput_gbps, 9) << setting;
    EXPECT_EQ(spread.flows.at(0).received_bytes, 8'000'000U);
  }
}

TEST(Rivals, TheyAreSetUpWellUnlessHtsimIsMeant) {
  EXPECT_TRUE(scenario_of("transport=ib").infiniband.adaptive_routing);
  EXPECT_EQ(scenario_of("transport=roce").roce.queue_pairs, 4U);
  EXPECT_EQ(scenario_of("transport=roce roce.cc=none workload.kind=all-reduce").roce.queue_pairs, 4U);
  EXPECT_EQ(scenario_of("transport=roce roce.cc=none").roce.queue_pairs, 1U);
  EXPECT_EQ(scenario_of("transport=roce flow=0:1:1MB").roce.queue_pairs, 1U);
}

TEST(Rivals, BbrFillsALinkThatLosesPacketsAndCubicDoesNot) {
  const std::string words =
      "transport=tcp fabric.tiers=1 fabric.link_speed=10G fabric.link_delay=100us flow=0:1:30MB "
      "fault=kind=lossy,links=host1,loss=1% tcp.cc=";
  EXPECT_GT(ran(words + "bbr").goodput_gbps, 7);
  EXPECT_LT(ran(words + "cubic").goodput_gbps, 2);
}

TEST(Shapes, ARatioIsBuiltAsAskedOrNotAtAll) {
  for (const std::string hosts : {"54", "128", "512", "1024"}) {
    const Shape shape =
        scenario_of("fabric.oversubscription=2:1 fabric.core_oversubscription=2 fabric.hosts=" + hosts).shape;
    EXPECT_EQ(shape.hosts_per_leaf, 2 * shape.leaf_uplinks);
    EXPECT_EQ(shape.leaves_per_pod, 2 * shape.spine_uplinks);
  }
  EXPECT_EQ(scenario_of("fabric.oversubscription=1.33").shape.leaf_uplinks, 3U);
  EXPECT_EQ(scenario_of("fabric.oversubscription=3 fabric.hosts_per_leaf=6").shape.leaf_uplinks, 2U);
}

TEST(Shapes, OneSwitchIsTwoLinksAway) {
  const Ran run = ran("transport=roce fabric.tiers=1 fabric.hosts=48 flow=0:47:1");
  EXPECT_NEAR(run.fct_us.max, 4, 0.05);
  EXPECT_FALSE(run.link_balance);
}

}  // namespace
}  // namespace spindrift::sim
