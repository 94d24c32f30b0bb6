#include "sim/summary.h"

#include <algorithm>
#include <map>

#include "sim/workloads/pattern.h"

namespace spindrift::sim {
namespace {

double quantile(const std::vector<double>& sorted, double share) {
  const auto rank = static_cast<std::size_t>(std::ceil(share * real(sorted.size()) - 1e-9));
  return sorted[std::max<std::size_t>(rank, 1) - 1];
}

// Sorts the values.
Spread spread_of(std::vector<double>& values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  return {.count = values.size(),
          .mean = std::accumulate(values.begin(), values.end(), 0.0) / real(values.size()),
          .p50 = quantile(values, 0.5),
          .p99 = quantile(values, 0.99),
          .p999 = quantile(values, 0.999),
          .max = values.back()};
}

double fct_us_of(const Flow& flow) { return real(flow.ended_at - flow.started_at) / kMicrosecond; }

void add_completion_times(const Scenario& scenario, const Outcome& outcome, Summary& summary) {
  constexpr int kQuantiles = 200;
  const Topology topology(scenario.shape);
  std::vector<double> times_us;
  std::vector<double> slowdowns;
  std::vector<double> short_slowdowns;
  std::map<std::uint64_t, std::vector<double>> by_size;
  for (const Flow& flow : outcome.flows) {
    if (!flow.completed()) continue;
    const double time_us = times_us.emplace_back(fct_us_of(flow));
    const double slowdown =
        slowdowns.emplace_back(time_us * kMicrosecond / ideal_ns(scenario, topology, flow));
    if (flow.bytes <= kShortFlowBytes) short_slowdowns.push_back(slowdown);
    std::uint64_t up_to_bytes = 100;
    while (up_to_bytes < flow.bytes) up_to_bytes *= 10;
    by_size[up_to_bytes].push_back(slowdown);
  }
  if (times_us.empty()) return;
  summary.fct_us = spread_of(times_us);
  summary.slowdown = spread_of(slowdowns);
  summary.short_slowdown = spread_of(short_slowdowns);
  for (auto& [up_to_bytes, values] : by_size) summary.by_size.push_back({up_to_bytes, spread_of(values)});
  for (int index = 0; index <= kQuantiles; ++index)
    summary.fct_quantiles_us.push_back(quantile(times_us, real(index) / kQuantiles));
}

double total_goodput_gbps(const Outcome& outcome) {
  if (outcome.flows.empty()) return 0;
  double bytes = 0;
  for (const Flow& flow : outcome.flows) bytes += real(flow.received_bytes);
  return 8 * bytes / std::max(real(outcome.ended_at - outcome.flows.front().started_at), 1.0);
}

double mean_flow_goodput_gbps(const Traffic* listed, const Outcome& outcome) {
  double sum = 0;
  double count = 0;
  for (const Flow& flow : outcome.flows) {
    const bool endless = listed != nullptr && listed->flows[flow.tag].bytes == Traffic::kEndless;
    if (!flow.completed() && !endless) continue;
    const Nanos ended_at = endless ? outcome.ended_at : flow.ended_at;
    sum += 8 * real(flow.received_bytes) / std::max(real(ended_at - flow.started_at), 1.0);
    ++count;
  }
  return sum / std::max(count, 1.0);
}

std::optional<Bandwidths> bandwidths_of(const Workload& workload, const Outcome& outcome) {
  using enum Workload::Kind;
  const bool reduces_all =
      workload.kind == kAllReduce || workload.kind == kRing || workload.kind == kRecursiveDoubling;
  double time_ns = outcome.collective ? outcome.collective->total_ns : 0;
  if (reduces_all && outcome.step_times)
    time_ns = outcome.step_times->step_ns - outcome.step_times->compute_ns;
  if (time_ns <= 0 || workload.ranks == 1) return std::nullopt;
  const double algorithm = real(workload.bytes) / time_ns;
  return Bandwidths{time_ns / kMicrosecond, algorithm,
                    algorithm * (reduces_all ? 2 : 1) * (workload.ranks - 1) / workload.ranks};
}

std::vector<Summary::NamedFlow> named_flows(const Traffic& traffic, const Outcome& outcome) {
  if (traffic.names.empty()) return {};
  std::vector<Summary::NamedFlow> named;
  named.reserve(traffic.names.size());
  for (const std::string& name : traffic.names) named.push_back({name});
  for (const Flow& flow : outcome.flows) {
    if (flow.completed()) named[flow.tag].fct_us = fct_us_of(flow);
  }
  std::erase_if(named, [](const Summary::NamedFlow& flow) { return flow.name.empty(); });
  return named;
}

}  // namespace

double ideal_ns(const Scenario& scenario, const Topology& topology, const Flow& flow) {
  const Gpus& gpus = scenario.shape.gpus;
  if (scenario.shape.share_a_host(flow.from, flow.to))
    return real(gpus.link_delay_ns) + 8 * real(flow.bytes) / gpus.link_gbps;
  const std::uint32_t top = topology.tier_between(flow.from, flow.to);
  const double packet_bytes = real(std::min<std::uint64_t>(flow.bytes, scenario.payload_bytes));
  const double ns_per_byte = std::max(8 / topology.least_gbps(top), scenario.host.beta_ns_per_byte);
  return 2 * real(scenario.host.alpha_ns) + topology.crossing_ns(top, packet_bytes) +
         topology.crossing_ns(top, 0) + (real(flow.bytes) - packet_bytes) * ns_per_byte;
}

Summary summarise(const Scenario& scenario, const Outcome& outcome) {
  const Workload& workload = scenario.workload;
  Summary summary;
  add_completion_times(scenario, outcome, summary);
  summary.goodput_gbps = total_goodput_gbps(outcome);
  summary.flow_goodput_gbps = mean_flow_goodput_gbps(workload.listed.get(), outcome);
  summary.collective = bandwidths_of(workload, outcome);
  summary.span_us =
      real(outcome.ended_at - (outcome.flows.empty() ? 0 : outcome.flows.front().started_at)) / kMicrosecond;
  summary.retransmitted_fraction =
      real(outcome.sent.retransmitted_packets) / std::max(real(outcome.sent.new_packets), 1.0);
  if (workload.listed) summary.named_flows = named_flows(*workload.listed, outcome);
  if (outcome.step_times && outcome.step_times->step_ns > 0 && workload.compute_ns > 0) {
    const double step_ns = outcome.step_times->step_ns;
    const double alone_ns = compute_ns_alone(workload);
    summary.scaling = {.speed_up = alone_ns / step_ns,
                       .efficiency = alone_ns / step_ns / workload.ranks,
                       .overhead = (step_ns - compute_ns_per_rank(workload)) / alone_ns};
  }
  return summary;
}

}  // namespace spindrift::sim
