#include "sim/stacks/stack.h"

#include <algorithm>

namespace spindrift::sim {

std::array<MarkingRange, 3> scaled_marking(const Shape& shape, MarkingRange range, double gbps) {
  std::array<MarkingRange, 3> ranges;
  for (std::size_t tier = 0; tier < ranges.size(); ++tier) {
    const double factor = std::max(shape.tier[tier].gbps / gbps, 1.0);
    ranges[tier] = {static_cast<std::uint32_t>(factor * range.min_bytes),
                    static_cast<std::uint32_t>(factor * range.max_bytes)};
  }
  return ranges;
}

SwitchRules rules_for(const Scenario& scenario) {
  using enum TransportKind;
  const TransportKind kind = scenario.transport;
  SwitchRules rules = kind == kSrd || kind == kSpindrift ? srd_rules(scenario)
                      : kind == kTcp                     ? tcp_rules(scenario)
                                                         : rdma_rules(scenario);
  if (is_software(kind)) rules.host_delay_ns = scenario.kernel.delay_ns;
  const Marking& marking = scenario.marking;
  for (MarkingRange& range : rules.marking) {
    range.min_bytes = marking.min_bytes.value_or(std::min(range.min_bytes, marking.max_bytes.value_or(~0U)));
    range.max_bytes = marking.max_bytes.value_or(std::max(range.max_bytes, range.min_bytes));
    if (!marking.enabled) range = {};
  }
  rules.mark_probability = marking.probability.value_or(rules.mark_probability);
  return rules;
}

std::unique_ptr<Stack> make_stack(const World& world) {
  switch (world.scenario.transport) {
    case TransportKind::kSrd:
      return make_srd_nic_stack(world);
    case TransportKind::kSpindrift:
      return make_srd_socket_stack(world);
    case TransportKind::kTcp:
      return make_tcp_stack(world);
    default:
      return make_rdma_stack(world);
  }
}

}  // namespace spindrift::sim
