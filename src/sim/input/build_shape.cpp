#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "sim/chance.h"
#include "sim/input/parts.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kMaxGpusPerHost = 128;

void refuse_any(const Settings& settings, std::initializer_list<std::string_view> keys,
                std::string_view cause) {
  for (const std::string_view key : keys) {
    if (const Value* value = settings.find(key)) value->refuse(cause);
  }
}

std::uint32_t rounded_up(std::uint32_t number, std::uint32_t unit) {
  return (number + unit - 1) / unit * unit;
}

// About twice what is in flight on the longest route of the default fabric, at any speed above its own.
std::uint32_t default_buffer_bytes(double gbps) {
  return static_cast<std::uint32_t>(350'000 * std::max(gbps / 100, 1.0));
}

void read_links(const Settings& settings, Shape& shape) {
  Defects defects;
  const auto read = [&](std::string_view key, const auto& use) { settings.read(key, defects, use); };
  const auto buffer_size = [](const Value& value) {
    return static_cast<std::uint32_t>(value.bytes(1, kMaxBufferBytes));
  };
  for (Tier& tier : shape.tier) {
    const bool is_edge = &tier == shape.tier.data();
    read("fabric.link_speed", [&](const Value& value) { tier.gbps = value.gbps(); });
    if (!is_edge) read("fabric.uplink_speed", [&](const Value& value) { tier.gbps = value.gbps(); });
    read("fabric.link_delay",
         [&](const Value& value) { tier.link_delay_ns = value.time_ns(0, kMaxDelayNs); });
    read("fabric.switch_delay",
         [&](const Value& value) { tier.switch_delay_ns = value.time_ns(0, kMaxDelayNs); });
    read("fabric.buffer",
         [&](const Value& value) { tier.down_buffer_bytes = tier.up_buffer_bytes = buffer_size(value); });
    if (is_edge)
      read("fabric.edge_buffer", [&](const Value& value) { tier.down_buffer_bytes = buffer_size(value); });
  }
  for (std::size_t index = 0; index < shape.tier.size(); ++index) {
    Tier& tier = shape.tier[index];
    if (tier.down_buffer_bytes == 0) tier.down_buffer_bytes = default_buffer_bytes(tier.gbps);
    if (tier.up_buffer_bytes == 0)
      tier.up_buffer_bytes =
          default_buffer_bytes(shape.tier[std::min(index + 1, shape.tier.size() - 1)].gbps);
  }

  Gpus& gpus = shape.gpus;
  read("host.gpus", [&](const Value& value) { gpus.per_host = value.count(1, kMaxGpusPerHost); });
  read("host.gpu_link_speed", [&](const Value& value) { gpus.link_gbps = value.gbps(10 * kMaxGbps); });
  read("host.gpu_link_delay",
       [&](const Value& value) { gpus.link_delay_ns = value.time_ns(0, kMaxDelayNs); });
  defects.attempt([&] { settings.read_choice("fabric.wiring", gpus.on_rails); });
  gpus.on_rails = gpus.on_rails && gpus.per_host > 1;
  defects.throw_if_any();
}

// The links of a switch to the tier below, and how many uplinks each would need to be matched.
struct Downlinks {
  std::string_view setting;  // that chooses their number
  std::uint32_t count = 0;
  double capacity = 1;

  double uplinks_at(double ratio) const { return count * capacity / ratio; }

  // 1.33 is as good as 4:3.
  bool allow(double ratio) const {
    return std::abs(std::round(uplinks_at(ratio)) / uplinks_at(ratio) - 1) < 0.005;
  }
};

double ratio_in(const Value& value) { return value.ratio(1.0 / 64, kMaxRadix); }

[[noreturn]] void refuse_ratio(const Value& asked, const Downlinks& downlinks) {
  const double ratio = ratio_in(asked);
  const double exact = downlinks.uplinks_at(ratio);
  const auto with = [&](double uplinks) {
    return fmt::format("{:.4g}:1 with {} up", downlinks.uplinks_at(1) / uplinks, uplinks);
  };
  std::string cause =
      fmt::format("a switch with {} links down cannot be built so; the nearest {}", downlinks.count,
                  exact < 1 ? "is " + with(1)
                            : fmt::format("are {} and {}", with(std::ceil(exact)), with(std::floor(exact))));
  for (Downlinks more = downlinks; more.count <= kMaxRadix; ++more.count) {
    if (more.allow(ratio)) asked.refuse(fmt::format("{}, or give {} {}", cause, more.setting, more.count));
  }
  asked.refuse(cause);
}

// Where no ratio is asked for, there are enough uplinks to carry everything.
std::uint32_t uplinks_for(const Downlinks& downlinks, const Value* asked) {
  const double ratio = asked ? ratio_in(*asked) : 1;
  if (asked != nullptr && !downlinks.allow(ratio)) refuse_ratio(*asked, downlinks);
  const double exact = downlinks.uplinks_at(ratio);
  return static_cast<std::uint32_t>(
      std::clamp(asked ? std::round(exact) : std::ceil(exact - 1e-6), 1.0, real(kMaxLinks)));
}

// An odd number of links cannot be halved, so the next switch will do better.
std::uint32_t even_if_needed(Downlinks downlinks, const Value* asked) {
  if (asked == nullptr || downlinks.allow(ratio_in(*asked))) return downlinks.count;
  return rounded_up(downlinks.count, 2);
}

void size_leaves(const Settings& settings, Shape& shape) {
  const Gpus& gpus = shape.gpus;
  const Value* asked = settings.find("fabric.oversubscription");
  // Switches of 2 h ports join 2 h² NICs in two tiers, and 2 h³ in three.
  Downlinks ports{"--hosts-per-leaf", 1, shape.tier[0].gbps / shape.tier[1].gbps};
  while (2 * std::pow(ports.count, shape.tiers) < gpus.count()) ++ports.count;
  if (gpus.per_host > 1)
    ports.count = gpus.on_rails ? std::bit_ceil(ports.count) : rounded_up(ports.count, gpus.per_host);
  const Value* given = settings.find("fabric.hosts_per_leaf");
  shape.hosts_per_leaf = ports.count = given ? given->count(1, kMaxRadix) : even_if_needed(ports, asked);
  if (gpus.on_rails) shape.hosts = rounded_up(gpus.hosts, ports.count) * gpus.per_host;

  const Value* uplinks = settings.find("fabric.leaf_uplinks");
  if (uplinks != nullptr && asked != nullptr) uplinks->refuse("the oversubscription settles that");
  shape.leaf_uplinks = uplinks ? uplinks->count(1, kMaxRadix) : uplinks_for(ports, asked);
}

void size_pods(const Settings& settings, Shape& shape) {
  const Value* asked = settings.find("fabric.core_oversubscription");
  const Value* given = settings.find("fabric.leaves_per_pod");
  Downlinks leaves{"--leaves-per-pod",
                   rounded_up(shape.hosts_per_leaf, shape.gpus.on_rails ? shape.gpus.per_host : 1)};
  shape.leaves_per_pod = leaves.count = given ? given->count(1, kMaxRadix) : even_if_needed(leaves, asked);
  shape.spine_uplinks = uplinks_for(leaves, asked);
}

Shape generate_shape(const Settings& settings, std::uint32_t job_ranks) {
  Shape shape;
  read_links(settings, shape);
  Gpus& gpus = shape.gpus;
  gpus.hosts = rounded_up(std::max(job_ranks, 2U), gpus.per_host) / gpus.per_host;
  if (const Value* value = settings.find("fabric.hosts"))
    gpus.hosts = value->count(gpus.per_host > 1 ? 1 : 2, kMaxHosts / gpus.per_host);
  if (const Value* value = settings.find("fabric.tiers")) shape.tiers = value->count(1, 3);
  shape.hosts = gpus.count();

  if (shape.tiers < 3)
    refuse_any(settings, {"fabric.leaves_per_pod", "fabric.core_oversubscription"}, "that needs three tiers");
  if (shape.tiers == 1) {
    refuse_any(
        settings,
        {"fabric.hosts_per_leaf", "fabric.leaf_uplinks", "fabric.oversubscription", "fabric.uplink_speed"},
        "that needs two tiers or three");
    gpus.on_rails = false;
    shape.hosts_per_leaf = shape.hosts;
  } else {
    size_leaves(settings, shape);
  }
  shape.leaves_per_pod = (shape.hosts - 1) / shape.hosts_per_leaf + 1;
  if (shape.tiers == 3) size_pods(settings, shape);
  return shape;
}

Shape shape_from_file(const Settings& settings, const Value& file, FileCache& files) {
  Shape shape = files.topology(file.text);
  refuse_any(settings,
             {"fabric.hosts", "fabric.tiers", "fabric.hosts_per_leaf", "fabric.leaves_per_pod",
              "fabric.leaf_uplinks", "fabric.oversubscription", "fabric.core_oversubscription"},
             "the topology file settles that");
  read_links(settings, shape);
  Gpus& gpus = shape.gpus;
  gpus.hosts = shape.hosts / gpus.per_host;
  if (const std::uint32_t places = gpus.on_rails ? shape.leaves() : shape.hosts;
      places % gpus.per_host != 0) {
    settings.find("host.gpus")
        ->refuse(fmt::format("it does not divide the topology's {} {}", places,
                             gpus.on_rails ? "leaves into rails" : "nodes"));
  }
  return shape;
}

}  // namespace

Shape build_shape(const Settings& settings, std::uint32_t job_ranks, FileCache& files) {
  const Value* file = settings.find("fabric.topology");
  const Shape shape = file ? shape_from_file(settings, *file, files) : generate_shape(settings, job_ranks);
  if (shape.hosts > kMaxHosts)
    throw InputError(
        "", fmt::format("the leaves have {} ports for NICs, and the limit is {}", shape.hosts, kMaxHosts));
  const double links = shape.hosts + real(shape.leaves()) * shape.leaf_uplinks +
                       real(shape.pods()) * shape.spines_per_pod() * shape.spine_uplinks;
  if (links > kMaxLinks) {
    throw InputError(file ? file->text : "",
                     fmt::format("the fabric has {:.0f} links, and the limit is {}", links, kMaxLinks));
  }
  return shape;
}

}  // namespace spindrift::sim
