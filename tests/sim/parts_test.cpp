#include <algorithm>
#include <set>

#include "sim/scenarios.h"
#include "sim/stacks/rate_control.h"
#include "sim/stacks/tcp_window.h"
#include "sim/workloads/pattern.h"

namespace spindrift::sim {
namespace {

TEST(EventQueue, EventsRunAtTheirTimesAndInTheOrderScheduled) {
  struct Spawner final : EventHandler {
    void spawn() {
      due.push_back(events.now() + random.below(1U << random.below(15)));
      events.schedule(due.back(), *this, due.size() - 1);
    }
    void handle(std::uint64_t id) override {
      wrong_times += events.now() != due[id] ? 1 : 0;
      log.emplace_back(events.now(), id);
      for (int child = 0; child < 2 && due.size() < 20'000; ++child) spawn();
    }
    EventQueue events;
    Random random{1};
    std::vector<Nanos> due;
    std::vector<std::pair<Nanos, std::uint64_t>> log;
    int wrong_times = 0;
  } spawner;
  spawner.spawn();
  while (spawner.events.advance(kNever)) {
  }
  EXPECT_EQ(spawner.log.size(), 20'000U);
  EXPECT_EQ(spawner.wrong_times, 0);
  EXPECT_TRUE(std::ranges::is_sorted(spawner.log));
}

TEST(ReorderBuffer, ItAgreesWithASet) {
  Random random(1);
  ReorderBuffer buffer;
  std::set<Sequence> had;
  for (int draw = 0; draw < 2000; ++draw) {
    const Sequence sequence = *had.insert(random.below(300)).first;
    ReorderBuffer::Range run{sequence, sequence};
    while (had.contains(run.first - 1)) --run.first;
    while (had.contains(run.end)) ++run.end;
    const ReorderBuffer::Range range = buffer.add(sequence);
    ASSERT_EQ(std::pair(range.first, range.end), std::pair(run.first, run.end));
  }
}

// The routes from `port`, each of which has to end at the destination.
int count_routes(const Topology& topology, PortId port, Host destination) {
  if (topology.ends_at_host(port)) return link_of(port) == destination ? 1 : -1000;
  int routes = 0;
  const Topology::Choices choices = topology.next(port, destination);
  for (std::uint32_t index = 0; index < choices.count; ++index)
    routes += count_routes(topology, choices[index], destination);
  return routes;
}

TEST(Topology, EveryShortestRouteIsOffered) {
  const Topology tree(scenario_of("fabric.hosts=128").shape);
  EXPECT_EQ(tree.links(), 3 * 128U);
  EXPECT_EQ(count_routes(tree, upward(0), 3), 1);
  EXPECT_EQ(count_routes(tree, upward(0), 4), 4);
  EXPECT_EQ(count_routes(tree, upward(0), 127), 16);

  Shape bundled = tree.shape();
  bundled.spine_bundle = bundled.core_bundle = 2;
  EXPECT_EQ(count_routes(Topology(bundled), upward(127), 0), 4 * 4 * 2 * 2);
}

TEST(Topology, RandomDeadLinksLeaveEveryPairConnected) {
  const Scenario scenario = scenario_of("fabric.hosts=54 fault=kind=dead,share=25%");
  const Topology topology(scenario.shape);
  std::vector<bool> broken(topology.links());
  for (const Link link : scenario.faults[0].links) broken[link] = true;
  EXPECT_EQ(std::ranges::count(broken, true), 27);
  for (Host pair = 0; pair < 54 * 54; ++pair)
    ASSERT_TRUE(topology.reaches(upward(pair / 54), pair % 54, broken));
}

TEST(Pattern, EachRankExpectsWhatIsSentToIt) {
  for (auto kind = 0; kind <= static_cast<int>(Workload::Kind::kHalo); ++kind) {
    for (const std::uint32_t ranks : {1, 2, 7, 12, 16}) {
      const Workload workload{
          .kind = static_cast<Workload::Kind>(kind), .ranks = ranks, .steps = 2, .parallel = 3};
      const Pattern pattern(workload, 1);
      Volume volume;
      for (std::uint32_t index = 0; index < pattern.rounds(); ++index) {
        std::vector<std::uint32_t> balance(ranks);
        for (std::uint32_t rank = 0; rank < ranks; ++rank) {
          const Pattern::Round round = pattern.round(rank, index);
          balance[rank] -= round.receives;
          for (const Pattern::Send& send : round.sends) {
            ++balance[send.to];
            volume.flows += send.to != rank ? 2 : 0;
            volume.bytes += 2 * real(send.bytes);
          }
        }
        ASSERT_EQ(std::ranges::count(balance, 0), ranks) << kind;
      }
      EXPECT_EQ(std::pair(volume.flows, volume.bytes),
                std::pair(pattern.volume().flows, pattern.volume().bytes));
    }
  }
}

TEST(Dcqcn, ANotificationHalvesTheRateAndEachPeriodWinsHalfOfItBack) {
  Dcqcn control(8, std::nullopt);
  control.note_congestion(0);
  EXPECT_DOUBLE_EQ(control.rate(), 4);
  control.note_sent(110 * kMicrosecond, 1);
  EXPECT_DOUBLE_EQ(control.rate(), 7);
}

TEST(TcpWindow, CubicReturnsToItsPeakAfterKSeconds) {
  constexpr Nanos kRttNs = 100 * kMillisecond;
  TcpWindow window(TcpOptions::Control::kCubic);
  window.grow(990, 0, kRttNs);
  window.shrink_for_loss();
  EXPECT_DOUBLE_EQ(window.segments(), 700);
  for (Nanos now = 0; real(now) < std::cbrt(300 / 0.4) * kSecond; now += kRttNs)
    window.grow(static_cast<std::uint32_t>(window.segments()), now, kRttNs);
  EXPECT_NEAR(window.segments(), 1000, 2);
}

}  // namespace
}  // namespace spindrift::sim
