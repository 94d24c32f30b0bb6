#include "sim/fabric/topology.h"

#include <algorithm>

#include "sim/chance.h"

namespace spindrift::sim {

Topology::Topology(const Shape& shape)
    : shape_(shape),
      spines_per_pod_(shape.spines_per_pod()),
      first_core_link_(shape.hosts + shape.leaves() * shape.leaf_uplinks),
      links_(first_core_link_ + shape.spines() * shape.spine_uplinks) {}

Topology::Choices Topology::next(PortId port, Host destination) const {
  const Link link = link_of(port);
  const std::uint32_t tier = tier_of(link);
  if (tier == 1 && !is_upward(port)) return {downward(destination)};

  const std::uint32_t last_leaf = destination / shape_.hosts_per_leaf;
  if (tier == 0) {
    const std::uint32_t leaf = link / shape_.hosts_per_leaf;
    if (leaf == last_leaf) return {downward(destination)};
    return {upward(leaf_uplink(leaf, 0)), shape_.leaf_uplinks};
  }

  // A packet comes down through the same position in its last pod as it went up in its first.
  const auto down_to_leaf = [&](std::uint32_t position) {
    return Choices{downward(leaf_uplink(last_leaf, position * shape_.spine_bundle)), shape_.spine_bundle};
  };
  const std::uint32_t last_pod = last_leaf / shape_.leaves_per_pod;
  if (tier == 1) {
    const std::uint32_t pod = (link - shape_.hosts) / shape_.leaf_uplinks / shape_.leaves_per_pod;
    const std::uint32_t position = (link - shape_.hosts) % shape_.leaf_uplinks / shape_.spine_bundle;
    if (pod == last_pod) return down_to_leaf(position);
    return {upward(spine_uplink(pod * spines_per_pod_ + position, 0)), shape_.spine_uplinks};
  }
  const std::uint32_t position = (link - first_core_link_) / shape_.spine_uplinks % spines_per_pod_;
  if (!is_upward(port)) return down_to_leaf(position);
  const std::uint32_t index = (link - first_core_link_) % shape_.spine_uplinks;
  return {downward(spine_uplink(last_pod * spines_per_pod_ + position, index - index % shape_.core_bundle)),
          shape_.core_bundle};
}

bool Topology::reaches(PortId port, Host destination, const std::vector<bool>& broken) const {
  if (broken[link_of(port)]) return false;
  if (ends_at_host(port)) return true;
  const Choices choices = next(port, destination);
  for (std::uint32_t index = 0; index < choices.count; ++index) {
    if (reaches(choices[index], destination, broken)) return true;
  }
  return false;
}

std::uint32_t Topology::tier_between(Host from, Host to) const {
  const std::uint32_t from_leaf = from / shape_.hosts_per_leaf;
  const std::uint32_t to_leaf = to / shape_.hosts_per_leaf;
  if (from_leaf == to_leaf) return 0;
  return from_leaf / shape_.leaves_per_pod == to_leaf / shape_.leaves_per_pod ? 1 : 2;
}

double Topology::crossing_ns(std::uint32_t top_tier, double wire_bytes) const {
  double total_ns = -real(shape_.tier[top_tier].switch_delay_ns);
  for (std::uint32_t index = 0; index <= top_tier; ++index) {
    const Tier& tier = shape_.tier[index];
    total_ns += 2 * (real(tier.link_delay_ns + tier.switch_delay_ns) + 8 * wire_bytes / tier.gbps);
  }
  return total_ns;
}

double Topology::least_gbps(std::uint32_t top_tier) const {
  // Parallel links count together, since a flow can be spread over them.
  const std::array<double, 3> links{1, real(shape_.leaf_uplinks),
                                    real(spines_per_pod_) * shape_.spine_uplinks};
  double gbps = shape_.tier[0].gbps;
  for (std::uint32_t tier = 1; tier <= top_tier; ++tier)
    gbps = std::min(gbps, links[tier] * shape_.tier[tier].gbps);
  return gbps;
}

std::uint32_t Topology::count_for_share(double share) const {
  const auto count = static_cast<std::uint32_t>(std::lround(share * (links_ - shape_.hosts)));
  return share > 0 ? std::max(count, 1U) : 0;
}

std::vector<Link> Topology::spare_links(double share, std::vector<bool> broken, Random& random) const {
  std::fill_n(broken.begin(), shape_.hosts, false);
  std::vector<Link> chosen;
  for (const std::uint32_t index : shuffled(links_ - shape_.hosts, random)) {
    if (chosen.size() == count_for_share(share)) break;
    const Link link = shape_.hosts + index;
    if (broken[link]) continue;
    broken[link] = true;
    broken[link] = leaves_connected(link, broken);
    if (broken[link]) chosen.push_back(link);
  }
  return chosen;
}

// Only the leaves below the link can have lost a route.
bool Topology::leaves_connected(Link changed, const std::vector<bool>& broken) const {
  const bool of_leaf = tier_of(changed) == 1;
  const std::uint32_t leaves_below = of_leaf ? 1 : shape_.leaves_per_pod;
  const std::uint32_t group = of_leaf ? (changed - shape_.hosts) / shape_.leaf_uplinks
                                      : (changed - first_core_link_) / shape_.spine_uplinks / spines_per_pod_;
  const std::uint32_t hosts_below = leaves_below * shape_.hosts_per_leaf;
  const Host end = std::min(shape_.hosts, (group + 1) * hosts_below);
  for (Host from = group * hosts_below; from < end; from += shape_.hosts_per_leaf) {
    for (Host to = 0; to < shape_.hosts; to += shape_.hosts_per_leaf) {
      if (!reaches(upward(from), to, broken)) return false;
    }
  }
  return true;
}

}  // namespace spindrift::sim
