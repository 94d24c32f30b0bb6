#include "sim/workloads/job.h"

#include <algorithm>

#include "sim/workloads/collective.h"
#include "sim/workloads/pattern.h"

namespace spindrift::sim {
namespace {

double mean_bytes(const SizeDistribution& sizes) {
  const auto& points = sizes.points;
  double mean = points[0].share * points[0].bytes;
  for (std::size_t index = 1; index < points.size(); ++index)
    mean +=
        (points[index].share - points[index - 1].share) * (points[index].bytes + points[index - 1].bytes) / 2;
  return std::max(mean, 1.0);
}

std::uint64_t draw_bytes(const SizeDistribution& sizes, Random& random) {
  const double share = uniform(random);
  const auto above = std::ranges::upper_bound(sizes.points, share, {}, &SizeDistribution::Point::share);
  double bytes = above->bytes;
  if (above != sizes.points.begin()) {
    const auto below = above - 1;
    bytes -= (above->bytes - below->bytes) * (above->share - share) / (above->share - below->share);
  }
  return std::max<std::uint64_t>(std::llround(bytes), 1);
}

double arrivals_per_ns(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  return workload.ranks * workload.load * scenario.shape.tier[0].gbps / 8 / mean_bytes(workload.sizes);
}

std::shared_ptr<const Traffic> poisson_traffic(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  Random random = random_for(Purpose::kTraffic, scenario.seed);
  const double gap_ns = 1 / arrivals_per_ns(scenario);
  auto traffic = std::make_shared<Traffic>();
  for (double at = exponential(random, gap_ns); at < real(workload.duration_ns);) {
    const Host from = random.below(workload.ranks);
    const Host to = (from + 1 + random.below(workload.ranks - 1)) % workload.ranks;
    traffic->flows.push_back({from, to, draw_bytes(workload.sizes, random), static_cast<Nanos>(at)});
    at += exponential(random, gap_ns);
  }
  return traffic;
}

}  // namespace

Job::Job(const World& world, Stack& stack)
    : world_(world), inner_links_(world.scenario.shape), stack_(stack) {
  Random random = random_for(Purpose::kPlacement, world.scenario.seed);
  hosts_ = shuffled(world.scenario.shape.gpus.hosts, random);
  if (!world.scenario.workload.scattered) std::iota(hosts_.begin(), hosts_.end(), 0);
  world.flows.listen(*this);
}

Host Job::nic_of(std::uint32_t rank) const {
  const Shape& shape = world_.scenario.shape;
  return shape.nic_of(hosts_[rank / shape.gpus.per_host] * shape.gpus.per_host + rank % shape.gpus.per_host);
}

void Job::launch(std::uint32_t from_rank, std::uint32_t to_rank, std::uint64_t bytes, std::uint64_t tag,
                 std::uint8_t channel) {
  const Host from = nic_of(from_rank);
  const Host to = nic_of(to_rank);
  const FlowId id = world_.flows.add(from, to, bytes, tag, channel);
  if (!world_.scenario.shape.share_a_host(from, to)) return stack_.start(id);
  world_.events.schedule(inner_links_.carry(from, to, bytes, world_.events.now()), inner_arrival_, id);
}

void Job::on_inner_arrival(std::uint64_t flow) {
  const auto id = static_cast<FlowId>(flow);
  world_.flows.note_received(id, world_.flows[id].bytes);
  world_.flows.note_sent(id);
}

std::unique_ptr<Job> make_job(const World& world, Stack& stack) {
  const Workload& workload = world.scenario.workload;
  if (workload.in_steps()) return make_stepping_job(world, stack);
  if (workload.is_collective()) return make_collective_job(world, stack);
  return make_listed_job(world, stack, workload.listed ? workload.listed : poisson_traffic(world.scenario));
}

Volume volume_of(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  if (workload.in_steps()) return Pattern(workload, scenario.seed).volume();
  if (workload.is_collective()) return plan_collective(scenario).volume();
  if (!workload.listed) {
    const double flows = arrivals_per_ns(scenario) * real(workload.duration_ns);
    return {flows, flows, flows * mean_bytes(workload.sizes)};
  }
  Volume volume{real(workload.listed->flows.size()), real(workload.listed->flows.size())};
  for (const Traffic::Flow& flow : workload.listed->flows) volume.bytes += real(bytes_of(flow, scenario));
  return volume;
}

std::uint64_t bytes_of(const Traffic::Flow& flow, const Scenario& scenario) {
  if (flow.bytes != Traffic::kEndless) return flow.bytes;
  return std::llround(real(scenario.time_limit_ns) * scenario.shape.tier[0].gbps / 8) +
         scenario.payload_bytes;
}

}  // namespace spindrift::sim
