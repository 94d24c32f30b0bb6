#include "sim/input/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/chance.h"

namespace spindrift::sim {
namespace {

std::string describe_fault(const Fault& fault) {
  std::string text = fmt::format("{} link{} {}", fault.links.size(), fault.links.size() == 1 ? "" : "s",
                                 fault.kind == Fault::Kind::kStall  ? "stalled"
                                 : fault.kind == Fault::Kind::kDead ? "silently dead"
                                                                    : choice_name("fault.kind", fault.kind));
  if (fault.gbps > 0) text += fmt::format(" at {:g} Gb/s", fault.gbps);
  if (fault.delay_ns > 0) text += " by " + describe_time(real(fault.delay_ns));
  if (fault.loss > 0) text += fmt::format(" at {:g}%", 100 * fault.loss);
  if (fault.drop_every > 0) text += fmt::format(" at one packet in {}", fault.drop_every);
  if (fault.at > 0) text += " from " + describe_time(real(fault.at));
  return fault.until == kNever ? text : text + " until " + describe_time(real(fault.until));
}

std::string describe_switches(const Shape& shape) {
  if (shape.tiers == 1) return "on one switch";
  const double ratio = shape.hosts_per_leaf * shape.tier[0].gbps / (shape.leaf_uplinks * shape.tier[1].gbps);
  std::string leaves =
      fmt::format("in {} tiers, {} to a leaf with {} up at {:g} Gb/s ({:.3g}:1)", shape.tiers,
                  shape.hosts_per_leaf, shape.leaf_uplinks, shape.tier[1].gbps, ratio);
  if (shape.tiers == 2) return leaves;
  return fmt::format("{}, {} leaves to a pod and {} up from a spine", leaves, shape.leaves_per_pod,
                     shape.spine_uplinks);
}

}  // namespace

std::string describe_size(double bytes) {
  if (bytes < 1e3) return fmt::format("{:.0f} B", bytes);
  if (bytes < 1e6) return fmt::format("{:.4g} KB", bytes / 1e3);
  return bytes < 1e9 ? fmt::format("{:.4g} MB", bytes / 1e6) : fmt::format("{:.4g} GB", bytes / 1e9);
}

std::string describe_time(double ns) {
  if (ns < 1e3) return fmt::format("{:.4g} ns", ns);
  if (ns < 1e6) return fmt::format("{:.4g} µs", ns / 1e3);
  return ns < 1e9 ? fmt::format("{:.4g} ms", ns / 1e6) : fmt::format("{:.4g} s", ns / 1e9);
}

std::string_view network_name(TransportKind transport) {
  constexpr std::array<std::string_view, 5> kNames{"EFA-like NIC", "Spindrift", "RoCEv2", "InfiniBand",
                                                   "TCP"};
  return kNames[static_cast<std::size_t>(transport)];
}

std::string describe_transport(const Scenario& scenario) {
  const RoceOptions& roce = scenario.roce;
  const std::uint32_t width = scenario.connections_per_pair();
  switch (scenario.transport) {
    case TransportKind::kSrd:
      return "SRD in hardware";
    case TransportKind::kSpindrift:
      return "SRD on sockets";
    case TransportKind::kRoce:
      return fmt::format(
          "{}, {}{}{}",
          roce.control == RoceOptions::Control::kNone ? "no cc" : choice_name("roce.cc", roce.control),
          roce.pfc ? "pfc" : "no pfc", width > 1 ? fmt::format(", {} QPs", width) : "",
          roce.recovery == RoceOptions::Recovery::kGoBack0 ? ", go-back-0" : "");
    case TransportKind::kInfiniband:
      return scenario.infiniband.adaptive_routing ? "adaptive" : "static routes";
    default:
      return choice_name("tcp.cc", scenario.tcp.control) +
             (width > 1 ? fmt::format(", {} connections", width) : "");
  }
}

std::string describe_fabric(const Scenario& scenario) {
  const Shape& shape = scenario.shape;
  const Gpus& gpus = shape.gpus;
  const std::string inside = gpus.per_host > 1 ? fmt::format(" of {} GPUs with NICs{}", gpus.per_host,
                                                             gpus.on_rails ? " on rails" : "")
                                               : "";
  return fmt::format("{} host{}{} at {:g} Gb/s {}", gpus.hosts, gpus.hosts == 1 ? "" : "s", inside,
                     shape.tier[0].gbps, describe_switches(shape));
}

std::string describe_faults(const Scenario& scenario) {
  constexpr std::size_t kMostListed = 6;
  std::vector<std::string> parts;
  for (const Fault& fault : scenario.faults) {
    if (!fault.links.empty()) parts.push_back(describe_fault(fault));
  }
  if (const std::size_t count = parts.size(); count > kMostListed) {
    parts.resize(kMostListed);
    parts.push_back(fmt::format("and {} more", count - kMostListed));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_workload(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const std::string_view placement = workload.scattered ? ", scattered" : "";
  if (workload.listed) return fmt::format("{} listed flows{}", workload.listed->flows.size(), placement);
  if (workload.kind == Workload::Kind::kPoisson) {
    return fmt::format("Poisson arrivals at {:g}% load for {:g} ms{}", 100 * workload.load,
                       real(workload.duration_ns) / kMillisecond, placement);
  }
  return fmt::format("{}{} of {}{}{}",
                     workload.kind == Workload::Kind::kAllReduce
                         ? choice_name("workload.algorithm", workload.algorithm) + " "
                         : "",
                     choice_name("workload.kind", workload.kind), describe_size(real(workload.bytes)),
                     workload.steps > 1 ? fmt::format(", {} steps", workload.steps) : "", placement);
}

}  // namespace spindrift::sim
