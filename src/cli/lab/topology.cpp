#include "cli/lab/topology.h"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "cli/system/text.h"

namespace spindrift::cli {
namespace {

// Each cable is a subnet: (the rail's tier, host) below a leaf, (leaf, spine) above it.
struct Subnet {
  int tier;
  int index;
};

// The tiers from 1 to 16 are the leaves'.
int tier_of_rail(int rail) { return rail == 0 ? 0 : 20 + rail; }

constexpr int kUpperEnd = 1;
constexpr int kLowerEnd = 2;

struct Family {
  bool is_ipv6;

  std::string address(Subnet subnet, int end) const {
    return is_ipv6 ? fmt::format("fd5d:{}:{}::{}", 200 + subnet.tier, subnet.index, end)
                   : fmt::format("10.{}.{}.{}", 200 + subnet.tier, subnet.index, end);
  }
  int prefix_bits() const { return is_ipv6 ? 64 : 24; }
  std::string all_hosts(int rail) const {
    const int number = 200 + tier_of_rail(rail);
    return is_ipv6 ? fmt::format("fd5d:{}::/32", number) : fmt::format("10.{}.0.0/16", number);
  }
};

std::vector<Family> families_of(const Topology& topology) {
  std::vector<Family> families;
  if (topology.ipv4) families.push_back({false});
  if (topology.ipv6) families.push_back({true});
  return families;
}

std::string leaf_name(int leaf) { return fmt::format("l{}", leaf); }

class TopologyPlanner {
 public:
  TopologyPlanner(const Topology& topology, std::string_view namespace_prefix)
      : topology_(topology), namespace_prefix_(namespace_prefix), families_(families_of(topology)) {}

  std::vector<Node> plan() {
    for (int leaf = 1; leaf <= topology_.leaves; ++leaf) add_leaf(leaf);
    for (int host = 1; host <= topology_.hosts; ++host) {
      for (int rail = 0; rail < topology_.rails; ++rail) add_interface(host, rail);
    }
    if (topology_.fabric_only) add_bridge();
    std::vector<Node> nodes;
    nodes.reserve(nodes_.size());
    for (const auto& [name, node] : nodes_) {
      nodes.push_back({name, name[0] != 'h', node.cables, "link set lo up\n" + node.addressing});
    }
    return nodes;
  }

 private:
  void add_leaf(int leaf) {
    const std::string name = leaf_name(leaf);
    for (int spine = 1; spine <= topology_.spines; ++spine) {
      add_cable({spine_name(spine), "to-" + name}, uplinks(topology_, spine)[leaf - 1], {leaf, spine});
    }
    for (const Family& family : families_) {
      std::string next_hops;
      for (int spine = 1; spine <= topology_.spines; ++spine) {
        next_hops += " nexthop via " + family.address({leaf, spine}, kUpperEnd);
      }
      for (int rail = 0; rail < topology_.rails; ++rail) add_route(name, family.all_hosts(rail) + next_hops);
    }
  }

  void add_interface(int host, int rail) {
    const Subnet subnet{tier_of_rail(rail), host};
    add_cable(downlink(topology_, host, rail), {host_name(host), rail_name(rail)}, subnet, topology_.queues);
    for (const Family& family : families_) {
      const std::string reach = rail == 0 ? "default" : family.all_hosts(rail);
      // On the route, since a namespace may choose only among the defaults that the machine allows.
      const char* const tcp = topology_.stock ? " congctl cubic" : "";
      add_route(host_name(host), reach + " via " + family.address(subnet, kUpperEnd) + tcp);
      for (int spine = 1; spine <= topology_.spines; ++spine) {
        add_route(spine_name(spine),
                  fmt::format("{}/{} via {}", family.address(subnet, 0), family.prefix_bits(),
                              family.address({leaf_of(topology_, host), spine}, kLowerEnd)));
      }
    }
  }

  void add_bridge() {
    const std::string name = "b1";
    nodes_[name].cables += "link add name segment type bridge\n";
    nodes_[name].addressing += "link set segment addrgenmode none\nlink set segment up\n";
    for (int host = 1; host <= topology_.hosts; ++host) {
      const std::string port = "to-" + host_name(host);
      add_veth({name, port}, {host_name(host), "fab0"}, topology_.queues);
      nodes_[name].addressing +=
          fmt::format("link set {0} addrgenmode none\nlink set {0} master segment up\n", port);
      nodes_[host_name(host)].addressing += fmt::format(
          "link set fab0 addrgenmode none\nlink set fab0 address 02:5d:01:00:{:02x}:02 up\n", host);
    }
  }

  // A packet lands on the queue of the number that it was sent on, which the kernel picks by a hash.
  void add_veth(const NodePort& upper, const NodePort& lower, int queues) {
    std::string shape = fmt::format("mtu {}", topology_.mtu_bytes);
    if (queues > 1) shape += fmt::format(" numtxqueues {0} numrxqueues {0}", queues);
    nodes_[upper.node].cables +=
        fmt::format("link add {0} {1} type veth peer {2} {1} netns {3}{4}\n", upper.device, shape,
                    lower.device, namespace_prefix_, lower.node);
  }

  void add_cable(const NodePort& upper, const NodePort& lower, Subnet subnet, int queues = 1) {
    add_veth(upper, lower, queues);
    configure(upper, subnet, kUpperEnd);
    configure(lower, subnet, kLowerEnd);
  }

  void configure(const NodePort& port, Subnet subnet, int end) {
    const auto mac = [&](int side) {
      return fmt::format("02:5d:00:{:02x}:{:02x}:{:02x}", subnet.tier, subnet.index, side);
    };
    const int far_end = kUpperEnd + kLowerEnd - end;
    std::string& commands = nodes_[port.node].addressing;
    commands += fmt::format("link set {} address {} up\n", port.device, mac(end));
    for (const Family& family : families_) {
      commands += fmt::format("address add {}/{} dev {}{}\n", family.address(subnet, end),
                              family.prefix_bits(), port.device, family.is_ipv6 ? " nodad" : "");
      // Learnt neighbours would fill a table that all namespaces share, and delay the first packet.
      commands += fmt::format("neighbor add {} lladdr {} dev {} nud permanent\n",
                              family.address(subnet, far_end), mac(far_end), port.device);
    }
  }

  void add_route(const std::string& node, const std::string& route) {
    nodes_[node].addressing += fmt::format("route add {}\n", route);
  }

  const Topology& topology_;
  std::string_view namespace_prefix_;
  std::vector<Family> families_;
  std::map<std::string, Node> nodes_;
};

}  // namespace

Result<> check_topology(const Topology& topology) {
  for (const auto& [option, value, least, most] :
       {std::tuple("--hosts", topology.hosts, 1, 250), std::tuple("--spines", topology.spines, 1, 64),
        std::tuple("--leaves", topology.leaves, 2, 16), std::tuple("--rails", topology.rails, 1, 8),
        std::tuple("--mtu", topology.mtu_bytes, 1280, 65535),
        std::tuple("--queues", topology.queues, 1, 64)}) {
    if (value < least || value > most) {
      return fail(fmt::format("{} {}: expected a number from {} to {}", option, value, least, most));
    }
  }
  return {};
}

std::vector<Node> plan_nodes(const Topology& topology, std::string_view namespace_prefix) {
  return TopologyPlanner(topology, namespace_prefix).plan();
}

std::string host_name(int host) { return fmt::format("h{}", host); }

std::string spine_name(int spine) { return fmt::format("s{}", spine); }

std::string rail_name(int rail) { return fmt::format("eth{}", rail); }

int leaf_of(const Topology& topology, int host) { return (host - 1) % topology.leaves + 1; }

std::vector<std::string> host_addresses(const Topology& topology, int host, int rail) {
  Words addresses;
  for (const Family& family : families_of(topology))
    addresses.push_back(family.address({tier_of_rail(rail), host}, kLowerEnd));
  return addresses;
}

std::string hosts_file(const Topology& topology) {
  std::string text = "127.0.0.1 localhost\n::1 ip6-localhost\n";
  for (int host = 1; host <= topology.hosts; ++host) {
    // One address for each name: some launchers try only the first that they resolve, but listen on IPv4.
    text += fmt::format("{} {}\n", host_addresses(topology, host, 0).front(), host_name(host));
  }
  return text;
}

std::vector<NodePort> uplinks(const Topology& topology, int spine) {
  std::vector<NodePort> ports;
  for (int leaf = 1; leaf <= topology.leaves; ++leaf) {
    ports.push_back({leaf_name(leaf), "to-" + spine_name(spine)});
  }
  return ports;
}

NodePort downlink(const Topology& topology, int host, int rail) {
  return {leaf_name(leaf_of(topology, host)), fmt::format("to-{}-{}", host_name(host), rail_name(rail))};
}

Result<int> find_host(const Topology& topology, std::string_view text) {
  for (int host = 1; host <= topology.hosts; ++host) {
    if (text == host_name(host) || text == std::to_string(host)) return host;
    for (int rail = 0; rail < topology.rails; ++rail) {
      if (contains(host_addresses(topology, host, rail), text)) return host;
    }
  }
  return fail(fmt::format("no such host '{}': this lab has h1 to h{}", text, topology.hosts));
}

Result<std::vector<int>> find_spines(const Topology& topology, std::string_view text) {
  std::vector<int> spines;
  for (int spine = 1; spine <= topology.spines; ++spine) {
    if (text.empty() || text == spine_name(spine) || text == std::to_string(spine)) spines.push_back(spine);
  }
  if (spines.empty()) {
    return fail(fmt::format("no such spine '{}': this lab has s1 to s{}", text, topology.spines));
  }
  return spines;
}

bool names_a_rail(std::string_view text) { return text.starts_with("eth"); }

Result<std::vector<int>> find_rails(const Topology& topology, std::string_view text) {
  std::vector<int> rails;
  Words names;
  for (int rail = 0; rail < topology.rails; ++rail) {
    names.push_back(rail_name(rail));
    if (text.empty() || text == names.back()) rails.push_back(rail);
  }
  if (rails.empty()) return fail(fmt::format("no such rail '{}': this lab has {}", text, join(names, ", ")));
  return rails;
}

}  // namespace spindrift::cli
