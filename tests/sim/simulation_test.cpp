#include <algorithm>

#include "sim/scenarios.h"

namespace spindrift::sim {
namespace {

using End = Outcome::End;

const std::vector<std::string> kStacks{
    "transport=srd",
    "transport=spindrift",
    "transport=roce",
    "transport=roce roce.cc=hpcc",
    "transport=roce roce.cc=none roce.pfc=off roce.timeout=1ms",
    "transport=infiniband",
    "transport=infiniband infiniband.adaptive_routing=off",
    "transport=tcp",
    "transport=tcp tcp.cc=dctcp tcp.min_rto=1ms",
    "transport=tcp tcp.cc=bbr tcp.connections=2",
};

TEST(Simulation, EveryTransportDeliversEveryWorkloadOverLossyLinks) {
  for (const std::string& stack : kStacks) {
    for (const std::string kind :
         {"permutation", "incast", "all-to-all", "ring", "recursive-doubling", "halo", "all-reduce",
          "nccl-all-to-all", "poisson workload.duration=50us"}) {
      const Ran run = ran(stack + " workload.kind=" + kind +
                          " fabric.hosts=16 workload.ranks=7 workload.placement=scattered workload.size=70KB"
                          " fault=kind=lossy,share=100%,loss=0.3%");
      ASSERT_EQ(run.end, End::kCompleted) << stack << " " << kind << ": " << run.cause;
      ASSERT_GT(run.flows.size(), 0U);
      for (const Flow& flow : run.flows) ASSERT_EQ(flow.received_bytes, flow.bytes);
      ASSERT_GE(run.slowdown.p50, 1);
    }
  }
}

TEST(Simulation, ALoneFlowTakesItsBytesAndOneRoundTrip) {
  // 489 packets with 82 bytes of headers each, five more hops of the last full one, and twelve links.
  const double expected_us = (2'000'000 + 489 * 82 + 5 * 4178 + 6 * 86) * 8 / 100e3 + 12;
  EXPECT_NEAR(ran("transport=roce fabric.hosts=128 flow=0:127:2MB").fct_us.max, expected_us, 0.02);
  for (const std::string& stack : kStacks)
    EXPECT_LT(ran(stack + " host.kernel=off fabric.hosts=16 flow=0:15:10MB").slowdown.max, 1.25) << stack;
}

TEST(Simulation, TheSeedAloneDecidesTheOutcome) {
  for (const std::string& stack : kStacks) {
    const std::string words = stack + " fabric.hosts=16 workload.size=200KB seed=";
    EXPECT_EQ(ran(words + "1").fct_quantiles_us, ran(words + "1").fct_quantiles_us);
    EXPECT_NE(ran(words + "1").fct_quantiles_us, ran(words + "2").fct_quantiles_us);
  }
}

TEST(Simulation, HostCostsFollowHockneysModel) {
  const std::string words =
      "transport=infiniband fabric.hosts=2 fabric.link_delay=0 host.alpha=10us host.beta=1ns/B";
  EXPECT_NEAR(ran(words + " flow=0:1:1").fct_us.max, 20, 0.2);
  EXPECT_NEAR(ran(words + " flow=0:1:1MB").fct_us.max, 1020, 15);
}

TEST(FlowControl, PausesAndCreditsLoseNothingWhereADropTailDoes) {
  const std::string incast = " fabric.hosts=16 fabric.buffer=80KB workload.kind=incast workload.size=300KB";
  for (const std::string stack : {"transport=roce roce.cc=none", "transport=infiniband"}) {
    const Ran run = ran(stack + incast);
    EXPECT_EQ(run.fabric.overflow_drops, 0U);
    EXPECT_GT(run.fabric.paused_ns, 0);
    EXPECT_GT(run.goodput_gbps, 93);
  }
  const Ran lossy = ran("transport=roce roce.cc=none roce.pfc=off" + incast);
  EXPECT_GT(lossy.fabric.overflow_drops, 0U);
  EXPECT_LE(lossy.fabric.peak_queue_bytes, 80'000U);
  EXPECT_GT(ran("transport=roce roce.pause_at=80KB" + incast).fabric.overflow_drops, 0U);  // no headroom
}

TEST(Congestion, EachControlSharesALinkEvenlyAndKeepsItsQueueShort) {
  const std::string words =
      " host.kernel=off fabric.hosts=16 fabric.buffer=2MB fabric.link_speed=40Gbps flow=4-6:0:8MB";
  for (const std::string stack :
       {"transport=srd", "transport=roce roce.cc=hpcc", "transport=tcp tcp.cc=dctcp"}) {
    const Ran run = ran(stack + words);
    EXPECT_GT(run.goodput_gbps, 35) << stack;
    EXPECT_GT(run.fct_us.mean, 0.85 * run.fct_us.max) << stack;
    EXPECT_LT(run.fabric.peak_queue_bytes, 500'000U) << stack;
  }
  EXPECT_GT(ran("transport=tcp" + words).fabric.peak_queue_bytes, 1'900'000U);
}

TEST(Routing, HashedFlowsCollideAndAdaptiveOnesDoNot) {
  const std::string words = " fabric.hosts=32 fabric.tiers=2 workload.size=500KB";
  EXPECT_LT(*ran("transport=roce" + words).link_balance, 0.7);
  EXPECT_GT(*ran("transport=infiniband infiniband.adaptive_routing=on" + words).link_balance, 0.95);
}

TEST(Faults, RoutesAvoidALinkThatIsDownButNotOneThatIsDead) {
  const std::string fabric = "transport=roce fabric.hosts=16 workload.size=50KB fault=links=spine0,kind=";
  const Ran down = ran(fabric + "down");
  EXPECT_EQ(down.end, End::kCompleted);
  EXPECT_EQ(down.fabric.fault_drops, 0U);
  EXPECT_EQ(ran(fabric + "dead").end, End::kGaveUp);
}

TEST(Faults, TheyBeginAndEndOnTime) {
  const std::string words =
      "transport=infiniband fabric.hosts=2 flow=0:1:2MB fault=links=host1,at=50us,until=150us,kind=";
  const double healthy_us = ran("transport=infiniband fabric.hosts=2 flow=0:1:2MB").fct_us.max;
  EXPECT_NEAR(ran(words + "slow,speed=50Gbps").fct_us.max, healthy_us + 50, 1);
  EXPECT_NEAR(ran("transport=infiniband fabric.hosts=2 flow=0:1:2MB fault=links=host1,kind=slow,delay=10us")
                  .fct_us.max,
              healthy_us + 20, 1);
  EXPECT_NEAR(ran(words + "stall").fct_us.max, healthy_us + 100 - 350'000 * 8 / 100e3, 4);
}

TEST(Faults, NoTransportWaitsForEverForAHostThatIsGone) {
  for (const std::string& stack : kStacks) {
    for (const std::string kind : {"dead", "down", "stall"}) {
      const Ran run = ran(stack + " fabric.hosts=4 workload.size=1MB fault=links=host1,at=10us,kind=" + kind);
      EXPECT_TRUE(run.end == End::kGaveUp || run.end == End::kDeadlock) << stack << " " << kind;
    }
  }
  EXPECT_EQ(ran("fabric.hosts=4 time_limit=50us").end, End::kTimeLimit);
}

TEST(Steps, JitterShowsAsWaitingAndTheOverheadCompletesAmdahlsLaw) {
  const std::string words =
      "workload.kind=recursive-doubling workload.ranks=16 workload.size=8 workload.steps=5 "
      "workload.scaling=strong workload.compute=16ms workload.serial=1% workload.jitter=";
  const Ran even = ran(words + "0");
  EXPECT_NEAR(even.step_times->compute_ns, 16e6 * (0.01 + 0.99 / 16), 1);
  EXPECT_NEAR(even.step_times->communication_ns, 18'000, 1000);  // two, four and twice six links
  EXPECT_LT(even.step_times->waiting_ns, 2000);

  const Ran uneven = ran(words + "10%");
  EXPECT_GT(uneven.step_times->waiting_ns, 150'000);
  EXPECT_NEAR(1 / uneven.scaling->speed_up, 0.01 + 0.99 / 16 + uneven.scaling->overhead, 1e-9);
}

}  // namespace
}  // namespace spindrift::sim
