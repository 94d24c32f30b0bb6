#include <fmt/format.h>

#include <algorithm>

#include "sim/chance.h"
#include "sim/fabric/topology.h"
#include "sim/input/parts.h"

namespace spindrift::sim {
namespace {

enum class Node : std::uint8_t { kHost, kLeaf, kSpine, kCore };
constexpr std::array<std::string_view, 4> kNodeNames{"host", "leaf", "spine", "core"};

std::uint32_t count_of(Node node, const Shape& shape) {
  const std::array counts{shape.gpus.hosts, shape.leaves(), shape.spines(),
                          shape.spines_per_pod() * shape.spine_uplinks / shape.core_bundle};
  return counts[static_cast<std::size_t>(node)];
}

// Its links upward come first, and then those down to other switches.
std::vector<Link> links_of(Node node, std::uint32_t number, const Topology& topology) {
  const Shape& shape = topology.shape();
  std::vector<Link> links;
  const auto add = [&](Link first, std::uint32_t count) {
    for (Link link = first; link < first + count; ++link) links.push_back(link);
  };
  for (std::uint32_t gpu = 0; node == Node::kHost && gpu < shape.gpus.per_host; ++gpu)
    add(shape.nic_of(number * shape.gpus.per_host + gpu), 1);
  if (node == Node::kLeaf) add(topology.leaf_uplink(number, 0), shape.leaf_uplinks);
  if (node == Node::kSpine) {
    add(topology.spine_uplink(number, 0), shape.spine_uplinks);
    const std::uint32_t first_leaf = number / shape.spines_per_pod() * shape.leaves_per_pod;
    for (std::uint32_t leaf = first_leaf; leaf < first_leaf + shape.leaves_per_pod; ++leaf)
      add(topology.leaf_uplink(leaf, number % shape.spines_per_pod() * shape.spine_bundle),
          shape.spine_bundle);
  }
  if (node == Node::kCore) {
    const std::uint32_t per_spine = shape.spine_uplinks / shape.core_bundle;
    for (std::uint32_t spine = number / per_spine; spine < shape.spines(); spine += shape.spines_per_pod())
      add(topology.spine_uplink(spine, number % per_spine * shape.core_bundle), shape.core_bundle);
  }
  return links;
}

std::vector<Link> find_links(Node node, std::uint32_t number, std::optional<std::uint32_t> index,
                             const Topology& topology, const std::string& origin) {
  const std::string_view name = kNodeNames[static_cast<std::size_t>(node)];
  if (const std::uint32_t count = count_of(node, topology.shape()); number >= count)
    throw InputError(
        origin, fmt::format("{} {} is out of range: the fabric has {}, counted from 0", name, number, count));
  std::vector<Link> links = links_of(node, number, topology);
  if (!index) return links;
  if (*index >= links.size()) {
    throw InputError(origin, fmt::format("link {} is out of range: {} {} has {}, counted from 0", *index,
                                         name, number, links.size()));
  }
  return {links[*index]};
}

// As in "host5", "spine2" or "leaf0:3".
std::vector<Link> named_links(const Value& value, const Topology& topology) {
  std::vector<Link> links;
  const std::string text = lower_case(value.text);
  for (const std::string_view word : split_at(text, ", \t")) {
    const auto name =
        std::ranges::find_if(kNodeNames, [&](std::string_view kind) { return word.starts_with(kind); });
    const auto numbers = split_at(name == kNodeNames.end() ? "" : word.substr(name->size()), ":");
    if (numbers.empty() || numbers.size() > 2)
      value.refuse(
          "expected a host, a switch or one link of a switch, as in host5, spine2, core0 or leaf0:3");
    const auto read = [&](std::string_view number) {
      return Value{std::string(*name), std::string(number), value.origin}.count(0, UINT32_MAX);
    };
    const auto index = numbers.size() == 2 ? std::optional(read(numbers[1])) : std::nullopt;
    const auto node = static_cast<Node>(name - kNodeNames.begin());
    for (const Link link : find_links(node, read(numbers[0]), index, topology, value.origin))
      links.push_back(link);
  }
  if (links.empty()) value.refuse("it names nothing");
  return links;
}

void read_effect(const Entry& entry, Fault& fault) {
  const Settings& settings = entry.settings;
  fault.kind = static_cast<Fault::Kind>(entry.get("fault.kind").choice(Settings::form_of("fault.kind")));
  if (const Value* value = settings.find("fault.at")) fault.at = value->time_ns(0, kMaxTimeNs);
  if (const Value* value = settings.find("fault.until")) {
    fault.until = value->time_ns(0, kMaxTimeNs);
    if (fault.until <= fault.at) value->refuse("it is not after the fault begins");
  }
  const auto only_for = [&](std::string_view key, Fault::Kind kind, std::string_view name) {
    const Value* value = settings.find(key);
    if (value != nullptr && fault.kind != kind) value->refuse(fmt::format("that is for a {} link", name));
    return value;
  };
  only_for("fault.speed", Fault::Kind::kSlow, "slow");
  only_for("fault.loss", Fault::Kind::kLossy, "lossy");
  if (const Value* value = only_for("fault.every", Fault::Kind::kLossy, "lossy"))
    fault.drop_every = value->count(1, UINT32_MAX);
  const Value* delay = only_for("fault.delay", Fault::Kind::kSlow, "slow");
  if (delay != nullptr) fault.delay_ns = delay->time_ns(0, kMaxDelayNs);
  if (fault.kind == Fault::Kind::kSlow && (delay == nullptr || settings.find("fault.speed")))
    fault.gbps = entry.get("fault.speed").gbps();
  if (fault.kind == Fault::Kind::kLossy && (fault.drop_every == 0 || settings.find("fault.loss")))
    fault.loss = entry.get("fault.loss").share();
}

bool cuts(const Fault& fault) { return fault.kind == Fault::Kind::kDead || fault.kind == Fault::Kind::kDown; }

std::vector<Link> random_links(const Value& share, const Fault& fault, const std::vector<Fault>& others,
                               const Topology& topology, Random& random) {
  const std::uint32_t count = topology.count_for_share(share.share());
  const Link hosts = topology.shape().hosts;
  if (count > 0 && topology.links() == hosts) share.refuse("one switch has no links to others");
  if (!cuts(fault)) {
    std::vector<Link> links = shuffled(topology.links() - hosts, random);
    links.resize(count);
    for (Link& link : links) link += hosts;
    return links;
  }
  std::vector<bool> broken(topology.links());
  for (const Fault& other : others) {
    for (const Link link : other.links) broken[link] = broken[link] || cuts(other);
  }
  std::vector<Link> links = topology.spare_links(share.share(), broken, random);
  if (links.size() < count)
    share.refuse(fmt::format("that is {} links, and hosts would be cut off after {}", count, links.size()));
  return links;
}

}  // namespace

std::vector<Fault> build_faults(const std::vector<Entry>& entries,
                                const std::vector<TrafficFile::Failure>& failures, const Shape& shape,
                                std::uint64_t seed) {
  const Topology topology(shape);
  Random random = random_for(Purpose::kFaults, seed);
  std::vector<Fault> faults;
  faults.reserve(failures.size() + entries.size());
  for (const TrafficFile::Failure& failure : failures) {
    faults.push_back({.kind = Fault::Kind::kDown,
                      .links = find_links(static_cast<Node>(failure.tier + 1), failure.switch_number,
                                          failure.link, topology, failure.origin)});
  }
  for (const Entry& entry : entries) {
    Fault fault;
    read_effect(entry, fault);
    const Value* links = entry.settings.find("fault.links");
    const Value* share = entry.settings.find("fault.share");
    if ((links == nullptr) == (share == nullptr))
      throw InputError(entry.origin,
                       "a fault takes either 'links' or a 'share' of the links between switches");
    fault.links =
        links ? named_links(*links, topology) : random_links(*share, fault, faults, topology, random);
    if (links != nullptr && fault.links.empty()) links->refuse("one switch has no links to others");
    std::ranges::sort(fault.links);
    if (fault.kind == Fault::Kind::kStall && (share != nullptr || fault.links.back() >= shape.hosts))
      (links ? links : share)->refuse("only a NIC can stall: give links such as host5");
    faults.push_back(std::move(fault));
  }
  return faults;
}

}  // namespace spindrift::sim
