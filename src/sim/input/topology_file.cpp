#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "sim/chance.h"
#include "sim/input/files.h"

namespace spindrift::sim {
namespace {

constexpr std::string_view kHeaderKeys = "nodes, tiers, podsize";
constexpr std::string_view kTierKeys =
    "downlink_speed_gbps, downlink_latency_ns, switch_latency_ns, radix_down, radix_up, queue_down, "
    "queue_up, "
    "oversubscribed, bundle";

// The lines before the first tier, or those of one tier.
struct Section {
  std::string title;
  std::string origin;
  std::map<std::string, Value, std::less<>> values;

  const Value* find(std::string_view key) const {
    const auto found = values.find(key);
    return found == values.end() ? nullptr : &found->second;
  }

  const Value& get(std::string_view key) const {
    if (const Value* value = find(key)) return *value;
    throw InputError(origin, fmt::format("{} has no {}", title, key));
  }
};

struct Sections {
  Section header;
  std::array<Section, 3> tiers;
};

Value only_value(const LineReader& lines) {
  const auto& words = lines.words();
  if (words.size() != 2)
    throw InputError(lines.origin(), fmt::format("{} takes one number", shown(words[0])));
  return {std::string(words[0]), std::string(words[1]), lines.origin()};
}

void read_setting(const LineReader& lines, Section& section, std::string_view known) {
  const auto& words = lines.words();
  if (std::ranges::count(split_at(known, ","), words[0]) == 0)
    throw InputError(lines.origin(),
                     fmt::format("unknown key {}: expected {} or tier", shown(words[0]), known));
  const Value value = only_value(lines);
  if (!section.values.emplace(value.name, value).second) value.refuse("it is given twice");
}

Sections read_sections(const std::string& path) {
  Sections sections{{"the file", path}};
  Section* current = &sections.header;
  Defects defects;
  for (LineReader lines(path); lines.next();) {
    if (lines.words()[0] != "tier") {
      defects.attempt(
          [&] { read_setting(lines, *current, current == &sections.header ? kHeaderKeys : kTierKeys); });
      continue;
    }
    // What follows a bad header cannot be placed.
    if (current == &sections.header) defects.throw_if_any();
    const Value value = only_value(lines);
    const std::uint32_t number = value.count(0, sections.header.get("tiers").count(2, 3) - 1);
    current = &sections.tiers[number];
    if (!current->origin.empty()) value.refuse("it is described twice");
    *current = {fmt::format("tier {}", number), value.origin};
  }
  defects.throw_if_any();
  return sections;
}

Tier tier_from(const Section& section) {
  Tier tier{.gbps = section.get("downlink_speed_gbps").number(kMinGbps, kMaxGbps),
            .link_delay_ns = std::llround(section.get("downlink_latency_ns").number(0, kMaxDelayNs))};
  if (const Value* value = section.find("switch_latency_ns"))
    tier.switch_delay_ns = std::llround(value->number(0, kMaxDelayNs));
  if (const Value* value = section.find("queue_down"))
    tier.down_buffer_bytes = value->count(1, kMaxBufferBytes);
  if (const Value* value = section.find("queue_up")) tier.up_buffer_bytes = value->count(1, kMaxBufferBytes);
  return tier;
}

// Tier `number` joins `below` switches, each of which has `uplinks`. Gives the links in a bundle.
std::uint32_t check_joint(const Sections& sections, std::uint32_t number, std::uint32_t below,
                          std::uint32_t uplinks, const Shape& shape) {
  const Section& lower = sections.tiers[number - 1];
  const Section& upper = sections.tiers[number];
  const std::uint32_t bundle = upper.find("bundle") ? upper.get("bundle").count(1, kMaxRadix) : 1;
  if (uplinks % bundle != 0)
    lower.get("radix_up").refuse(fmt::format("it is not a multiple of the next tier's bundle of {}", bundle));
  if (const Value& radix = upper.get("radix_down"); radix.count(1, kMaxRadix) != below * bundle) {
    radix.refuse(fmt::format("expected {}, for {} {} with bundles of {}", below * bundle, below,
                             number == 1 ? "leaves in a pod" : "pods", bundle));
  }
  if (const Value* stated = lower.find("oversubscribed")) {
    const double by_ports = real(lower.get("radix_down").count(1, kMaxRadix)) / uplinks;
    const double by_speed = by_ports * shape.tier[number - 1].gbps / shape.tier[number].gbps;
    const double ratio = stated->number(0, kMaxRadix);
    if (std::abs(ratio - by_speed) > 0.01 && std::abs(ratio - by_ports) > 0.01)
      stated->refuse(fmt::format("the radixes and speeds give {:g}", by_speed));
  }
  return bundle;
}

}  // namespace

Shape read_topology_file(const std::string& path) {
  const Sections sections = read_sections(path);
  const Value& nodes = sections.header.get("nodes");
  const Value& pod_size = sections.header.get("podsize");
  Shape shape{.tiers = sections.header.get("tiers").count(2, 3), .hosts = nodes.count(2, kMaxHosts)};
  for (std::uint32_t number = 0; number < shape.tiers; ++number) {
    if (sections.tiers[number].origin.empty())
      throw InputError(path, fmt::format("tier {} is missing", number));
    shape.tier[number] = tier_from(sections.tiers[number]);
  }

  const std::uint32_t pod_hosts = pod_size.count(1, kMaxHosts);
  shape.hosts_per_leaf = sections.tiers[0].get("radix_down").count(1, kMaxRadix);
  if (shape.hosts % pod_hosts != 0)
    pod_size.refuse(fmt::format("it does not divide the {} nodes", shape.hosts));
  if (shape.tiers == 2 && pod_hosts != shape.hosts)
    pod_size.refuse("with two tiers, all nodes are in one pod");
  if (pod_hosts % shape.hosts_per_leaf != 0)
    pod_size.refuse(fmt::format("it is not a multiple of tier 0's radix_down of {}", shape.hosts_per_leaf));
  if (const Value* bundle = sections.tiers[0].find("bundle")) bundle->count(1, 1);

  shape.leaves_per_pod = pod_hosts / shape.hosts_per_leaf;
  shape.leaf_uplinks = sections.tiers[0].get("radix_up").count(1, kMaxRadix);
  shape.spine_bundle = check_joint(sections, 1, shape.leaves_per_pod, shape.leaf_uplinks, shape);
  if (shape.tiers == 3) {
    shape.spine_uplinks = sections.tiers[1].get("radix_up").count(1, kMaxRadix);
    shape.core_bundle = check_joint(sections, 2, shape.pods(), shape.spine_uplinks, shape);
  }
  return shape;
}

}  // namespace spindrift::sim
