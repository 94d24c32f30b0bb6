#include "sim/workloads/collective.h"

#include <algorithm>
#include <set>

#include "sim/scenarios.h"

namespace spindrift::sim {
namespace {

const std::string kCluster =
    "transport=infiniband fabric.hosts=4 host.gpus=4 fabric.tiers=2 fabric.hosts_per_leaf=2 "
    "fabric.link_speed=400G ";

double bus_bandwidth(const std::string& words) { return ran(words).Summary::collective.value().bus; }

TEST(GpuHosts, RailsPutTheSameNicOfEachHostOnOneLeaf) {
  const Shape rails = scenario_of(kCluster + "fabric.hosts=5").shape;
  std::set<Host> nics;
  for (std::uint32_t gpu = 0; gpu < 20; ++gpu) {
    EXPECT_EQ(rails.gpu_of(*nics.insert(rails.nic_of(gpu)).first), gpu);
    EXPECT_LT(rails.nic_of(gpu), rails.hosts);
  }
  EXPECT_EQ(nics.size(), 20U);
  EXPECT_EQ(Topology(rails).tier_between(rails.nic_of(1), rails.nic_of(5)), 0U);
  EXPECT_EQ(Topology(rails).tier_between(rails.nic_of(0), rails.nic_of(1)), 1U);

  const Shape plain = scenario_of(kCluster + "fabric.wiring=hosts").shape;
  EXPECT_EQ(Topology(plain).tier_between(plain.nic_of(0), plain.nic_of(1)), 0U);
}

TEST(GpuHosts, GpusOfOneHostUseTheLinkInside) {
  const Ran run = ran(kCluster + "host.gpu_link_speed=100GB/s host.gpu_link_delay=2us flow=1-2:0:1MB");
  EXPECT_EQ(run.fabric.packets, 0U);
  EXPECT_DOUBLE_EQ(run.fct_us.max, 22);
}

TEST(GpuHosts, AFaultOfAHostTakesAllItsNics) {
  EXPECT_EQ(scenario_of(kCluster + "fault=kind=dead,links=host1").faults[0].links,
            (std::vector<Link>{1, 3, 5, 7}));
  EXPECT_EQ(scenario_of(kCluster + "fault=kind=dead,links=host1:2").faults[0].links, std::vector<Link>{5});
}

TEST(Collective, EachHostPassesOnInAtMostOneOfTheTwoTrees) {
  for (const std::uint32_t hosts : {2, 3, 7, 12, 13, 64}) {
    std::vector<int> inner_in(hosts);
    for (const bool second : {false, true}) {
      const std::vector<std::uint32_t> parents = tree_parents(hosts, second);
      std::set<std::uint32_t> roots;
      for (std::uint32_t host = 0; host < hosts; ++host) {
        const auto children = std::ranges::count(parents, host) - (parents[host] == host ? 1 : 0);
        EXPECT_LE(children, 2);
        inner_in[host] += children > 0 ? 1 : 0;
        std::uint32_t above = host;
        for (std::uint32_t reach = 1; reach < hosts; reach *= 2) above = parents[above];
        roots.insert(above);
      }
      EXPECT_EQ(roots.size(), 1U) << hosts;
    }
    EXPECT_LE(std::ranges::count(inner_in, 2), hosts % 2) << hosts;
  }
}

TEST(Collective, TheNetworkCarriesWhatTheAlgorithmNeeds) {
  constexpr double kSize = 16 << 20;
  for (const auto& [kind, bytes] :
       {std::pair("all-reduce", 4 * 2 * kSize * 15 / 16),
        std::pair("all-reduce workload.algorithm=tree", 3 * 2 * kSize),
        std::pair("all-gather", 4 * kSize * 15 / 16), std::pair("reduce-scatter", 4 * kSize * 15 / 16),
        std::pair("nccl-all-to-all", 16 * kSize * 3 / 4)}) {
    const Ran run = ran(kCluster + "workload.size=16MiB workload.kind=" + kind);
    ASSERT_EQ(run.end, Outcome::End::kCompleted) << kind;
    double carried = 0;
    for (const Flow& flow : run.flows) {
      carried += real(flow.received_bytes);
      ASSERT_EQ(flow.from / 2 % 4, flow.to / 2 % 4) << kind << " left its rail";
    }
    EXPECT_NEAR(carried, bytes, 1e-4 * bytes) << kind;
  }
}

TEST(Collective, AnyNumberOfHostsAndAnySizeEnds) {
  for (const std::string kind :
       {"all-reduce", "all-reduce workload.algorithm=tree", "all-gather", "nccl-all-to-all"}) {
    for (const std::string job : {"host.gpus=1 workload.ranks=1", "host.gpus=1 workload.ranks=5",
                                  "host.gpus=4 workload.ranks=3", "host.gpus=3 workload.ranks=9"}) {
      for (const std::string size : {"1", "700KB"}) {
        const Ran run = ran("workload.kind=" + kind + " " + job + " workload.size=" + size);
        EXPECT_TRUE(run.end == Outcome::End::kCompleted && run.Outcome::collective)
            << kind << " " << job << " " << size;
      }
    }
  }
}

TEST(Collective, BusBandwidthIsThatOfTheNarrowestLink) {
  const std::string large = "workload.size=4GB workload.sample=4MB workload.kind=";
  for (const std::string kind : {"all-reduce", "all-gather"}) {
    EXPECT_NEAR(bus_bandwidth(kCluster + large + kind), 4 * 50, 4) << kind;
    EXPECT_NEAR(bus_bandwidth(kCluster + large + kind + " fabric.hosts=1"), 370, 4) << kind;
  }
  // Three of a ring's four hops are inside a host.
  EXPECT_NEAR(bus_bandwidth(kCluster + large + "all-reduce host.gpu_link_speed=30GB/s"), 30 / 0.75, 1);
}

TEST(Collective, ATreeIsFasterThanARingForASmallVector) {
  const std::string words =
      kCluster + "fabric.hosts=32 workload.size=64KB workload.kind=all-reduce workload.algorithm=";
  EXPECT_GT(bus_bandwidth(words + "tree"), 5 * bus_bandwidth(words + "ring"));
}

TEST(Collective, ASamplePredictsTheFullRun) {
  const std::string cluster =
      "fabric.hosts=4 host.gpus=2 fabric.tiers=2 fabric.hosts_per_leaf=2 fabric.oversubscription=2 "
      "workload.placement=scattered workload.size=64MB ";
  for (const std::string stack : {"transport=roce", "transport=spindrift"}) {
    for (const std::string kind : {"all-reduce", "all-reduce workload.algorithm=tree", "nccl-all-to-all"}) {
      const std::string words = cluster + stack + " workload.kind=" + kind + " workload.sample=";
      const CollectiveTime sampled = *ran(words + "12MB").Outcome::collective;
      const CollectiveTime full = *ran(words + "all").Outcome::collective;
      EXPECT_LT(sampled.sampled_share, 0.3);
      EXPECT_EQ(full.sampled_share, 1);
      EXPECT_NEAR(sampled.total_ns / full.total_ns, 1, 0.15) << stack << " " << kind;
    }
  }
}

}  // namespace
}  // namespace spindrift::sim
