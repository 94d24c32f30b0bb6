// A scenario in a few words, for tables and reports.

#include <fmt/format.h>

#include "sim/chance.h"
#include "sim/input/study.h"

namespace spindrift::sim {
namespace {

template <typename Enum>
std::string_view choice_name(std::string_view key, Enum choice) {
  return split_at(Settings::form_of(key), "|")[static_cast<std::size_t>(choice)];
}

std::string format_size(double bytes) {
  if (bytes < 1e3) return fmt::format("{:.0f} B", bytes);
  return bytes < 1e6 ? fmt::format("{:.4g} KB", bytes / 1e3) : fmt::format("{:.6g} MB", bytes / 1e6);
}

}  // namespace

std::string describe_transport(const Scenario& scenario) {
  const RoceOptions& roce = scenario.roce;
  switch (scenario.transport) {
    case TransportKind::kSrd:
      return std::string(choice_name("srd.mode", scenario.srd.mode));
    case TransportKind::kRoce:
      return fmt::format(
          "{}, {}{}",
          roce.control == RoceOptions::Control::kNone ? "no cc" : choice_name("roce.cc", roce.control),
          roce.pfc ? "pfc" : "no pfc", roce.recovery == RoceOptions::Recovery::kGoBack0 ? ", go-back-0" : "");
    case TransportKind::kInfiniband:
      return scenario.infiniband.adaptive_routing ? "adaptive" : "static routes";
    default:
      return std::string(choice_name("tcp.cc", scenario.tcp.control));
  }
}

std::string describe_fabric(const Scenario& scenario) {
  const Shape& shape = scenario.shape;
  std::size_t faulty_links = 0;
  for (const Fault& fault : scenario.faults) faulty_links += fault.links.size();
  return fmt::format("{} hosts at {:g} Gb/s in {} tiers, {} to a leaf with {} up at {:g} Gb/s{}", shape.hosts,
                     shape.tier[0].gbps, shape.tiers, shape.hosts_per_leaf, shape.leaf_uplinks,
                     shape.tier[1].gbps,
                     faulty_links > 0 ? fmt::format("; faulty links: {}", faulty_links) : "");
}

std::string describe_workload(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const std::string_view placement = workload.scattered ? ", scattered" : "";
  if (workload.listed) return fmt::format("listed flows{}", placement);
  if (!workload.in_steps()) {
    return fmt::format("Poisson arrivals at {:g}% load for {:g} ms{}", 100 * workload.load,
                       real(workload.duration_ns) / kMillisecond, placement);
  }
  return fmt::format("{} of {}{}{}", choice_name("workload.kind", workload.kind),
                     format_size(real(workload.bytes)),
                     workload.steps > 1 ? fmt::format(", {} steps", workload.steps) : "", placement);
}

}  // namespace spindrift::sim
