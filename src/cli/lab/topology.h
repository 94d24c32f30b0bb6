#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace spindrift::cli {

// Hosts h1, h2, ... are dealt in turn to leaves l1, l2, ...; every leaf has a cable to each spine s1, s2, ...
// A host has one interface on each rail. Rails count from 0, as their interfaces eth0, eth1, ... do.
struct Topology {
  int hosts = 4;
  int spines = 4;
  int leaves = 2;
  int rails = 1;
  int mtu_bytes = 1500;
  bool ipv4 = true;
  bool ipv6 = true;
  int queues = 1;            // of each interface of a host
  bool fabric_only = false;  // each host also has fab0, with no IP address, on the bridge b1
  bool stock = false;        // hosts have a distribution's socket buffers and TCP
};

struct NodePort {
  std::string node;
  std::string device;
};

// How to build one network namespace, once all of them exist.
struct Node {
  std::string name;
  bool is_switch = false;
  std::string cables;      // for `ip -batch`; makes both ends of each
  std::string addressing;  // for `ip -batch`, after every node's cables
};

Result<> check_topology(const Topology& topology);
std::vector<Node> plan_nodes(const Topology& topology, std::string_view namespace_prefix);

std::string host_name(int host);
std::string spine_name(int spine);
std::string rail_name(int rail);
int leaf_of(const Topology& topology, int host);
std::vector<std::string> host_addresses(const Topology& topology, int host, int rail);
std::string hosts_file(const Topology& topology);

// The leaves' ports towards one spine. Whatever crosses that spine, either way, leaves by one of them.
std::vector<NodePort> uplinks(const Topology& topology, int spine);
// The leaf's port towards one interface of one host.
NodePort downlink(const Topology& topology, int host, int rail);

// By name ("h2"), number or address.
Result<int> find_host(const Topology& topology, std::string_view text);
// By name ("s2") or number; all of them for an empty text.
Result<std::vector<int>> find_spines(const Topology& topology, std::string_view text);
bool names_a_rail(std::string_view text);
// By name ("eth1"); all of them for an empty text.
Result<std::vector<int>> find_rails(const Topology& topology, std::string_view text);

}  // namespace spindrift::cli
