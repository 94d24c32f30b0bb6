#include <fmt/format.h>

#include <algorithm>

#include "sim/chance.h"
#include "sim/input/parts.h"

namespace spindrift::sim {
namespace {

void apply_link_settings(const Settings& settings, Shape& shape) {
  for (Tier& tier : shape.tier) {
    const bool is_edge = &tier == shape.tier.data();
    if (const Value* value = settings.find("fabric.link_speed")) tier.gbps = value->gbps();
    if (const Value* value = settings.find("fabric.uplink_speed"); value && !is_edge)
      tier.gbps = value->gbps();
    if (const Value* value = settings.find("fabric.link_delay"))
      tier.link_delay_ns = value->time_ns(0, kMaxDelayNs);
    if (const Value* value = settings.find("fabric.switch_delay"))
      tier.switch_delay_ns = value->time_ns(0, kMaxDelayNs);
    if (const Value* value = settings.find("fabric.buffer"))
      tier.down_buffer_bytes = tier.up_buffer_bytes =
          static_cast<std::uint32_t>(value->bytes(1, kMaxBufferBytes));
    if (const Value* value = settings.find("fabric.edge_buffer"); value && is_edge)
      tier.down_buffer_bytes = static_cast<std::uint32_t>(value->bytes(1, kMaxBufferBytes));
  }
}

// Rounded up, so that no fabric is more oversubscribed than was asked.
std::uint32_t uplinks_for(double downlinks, const Value* oversubscription) {
  const double ratio = oversubscription ? oversubscription->number(1.0 / 64, kMaxRadix) : 1;
  return static_cast<std::uint32_t>(std::clamp(std::ceil(downlinks / ratio - 1e-6), 1.0, real(kMaxLinks)));
}

Shape generate_shape(const Settings& settings, std::uint32_t job_hosts) {
  Shape shape{.hosts = std::max(job_hosts, 2U)};
  apply_link_settings(settings, shape);
  if (const Value* value = settings.find("fabric.hosts")) shape.hosts = value->count(2, kMaxHosts);
  if (const Value* value = settings.find("fabric.tiers")) shape.tiers = value->count(2, 3);

  // Switches of 2 h ports join 2 h² hosts in two tiers, and 2 h³ in three.
  shape.hosts_per_leaf = 1;
  while (2 * std::pow(shape.hosts_per_leaf, shape.tiers) < shape.hosts) ++shape.hosts_per_leaf;
  if (const Value* value = settings.find("fabric.hosts_per_leaf"))
    shape.hosts_per_leaf = value->count(1, kMaxRadix);
  shape.leaf_uplinks = uplinks_for(shape.hosts_per_leaf * shape.tier[0].gbps / shape.tier[1].gbps,
                                   settings.find("fabric.oversubscription"));
  if (const Value* value = settings.find("fabric.leaf_uplinks")) {
    if (settings.find("fabric.oversubscription")) value->refuse("the oversubscription settles that");
    shape.leaf_uplinks = value->count(1, kMaxRadix);
  }
  if (shape.tiers == 2) {
    for (const std::string_view key : {"fabric.leaves_per_pod", "fabric.core_oversubscription"}) {
      if (const Value* value = settings.find(key)) value->refuse("that needs three tiers");
    }
    shape.leaves_per_pod = (shape.hosts - 1) / shape.hosts_per_leaf + 1;
    return shape;
  }
  const Value* leaves = settings.find("fabric.leaves_per_pod");
  shape.leaves_per_pod = leaves ? leaves->count(1, kMaxRadix) : shape.hosts_per_leaf;
  shape.spine_uplinks = uplinks_for(shape.leaves_per_pod, settings.find("fabric.core_oversubscription"));
  return shape;
}

}  // namespace

Shape build_shape(const Settings& settings, std::uint32_t job_hosts, FileCache& files) {
  const Value* file = settings.find("fabric.topology");
  Shape shape = file ? files.topology(file->text) : generate_shape(settings, job_hosts);
  if (file != nullptr) {
    for (const std::string_view key :
         {"fabric.hosts", "fabric.tiers", "fabric.hosts_per_leaf", "fabric.leaves_per_pod",
          "fabric.leaf_uplinks", "fabric.oversubscription", "fabric.core_oversubscription"}) {
      if (const Value* value = settings.find(key)) value->refuse("the topology file settles that");
    }
    apply_link_settings(settings, shape);
  }
  const double links = shape.hosts + real(shape.leaves()) * shape.leaf_uplinks +
                       real(shape.pods()) * shape.spines_per_pod() * shape.spine_uplinks;
  if (links > kMaxLinks) {
    throw InputError(file ? file->text : "",
                     fmt::format("the fabric has {:.0f} links, and the limit is {}", links, kMaxLinks));
  }
  return shape;
}

}  // namespace spindrift::sim
