#include "cli/lab/status.h"

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "cli/lab/faults.h"
#include "cli/lab/namespaces.h"
#include "cli/lab/quantities.h"

namespace spindrift::cli {
namespace {

struct SpineStatus {
  std::string name;
  SpineFaults faults;
  std::uint64_t bytes = 0;
  std::uint64_t packets = 0;
  std::uint64_t dropped_packets = 0;

  double loss_percent() const { return static_cast<double>(faults.loss_ppm) / 1e4; }
};

Result<nlohmann::json> read_links(const Lab& lab, const std::string& node) {
  return run_tool_in(lab.namespace_of(node), {"ip", "-json", "-stats", "link"})
      .map([](const std::string& text) { return nlohmann::json::parse(text); });
}

std::uint64_t sent_on(const nlohmann::json& link, const char* unit) {
  return link.at("stats64").at("tx").at(unit).get<std::uint64_t>();
}

Result<SpineStatus> read_spine(const Lab& lab, int spine) {
  SpineStatus status{spine_name(spine), lab.faults().spines.at(spine - 1)};
  const auto links = read_links(lab, status.name);
  if (!links) return fail(links.error().message);
  for (const auto& link : *links) {
    status.bytes += sent_on(link, "bytes");
    status.packets += sent_on(link, "packets");
  }
  return dropped_packets(lab, spine).map([&](std::uint64_t dropped) {
    status.dropped_packets = dropped;
    return status;
  });
}

struct RailStatus {
  std::string name;
  RailFaults faults;
  std::uint64_t bytes = 0;  // delivered to hosts
};

Result<std::vector<RailStatus>> read_rails(const Lab& lab) {
  std::vector<RailStatus> rails;
  std::map<std::string, nlohmann::json> links_of_leaf;
  for (int rail = 0; rail < lab.topology().rails; ++rail) {
    rails.push_back({rail_name(rail), lab.faults().rails.at(rail)});
    for (int host = 1; host <= lab.topology().hosts; ++host) {
      const NodePort port = downlink(lab.topology(), host, rail);
      if (!links_of_leaf.contains(port.node)) {
        const auto links = read_links(lab, port.node);
        if (!links) return fail(links.error().message);
        links_of_leaf[port.node] = *links;
      }
      for (const auto& link : links_of_leaf[port.node]) {
        if (link.at("ifname") == port.device) rails.back().bytes += sent_on(link, "bytes");
      }
    }
  }
  return rails;
}

// Those of eth0 first.
Words all_addresses(const Topology& topology, int host) {
  Words all;
  for (int rail = 0; rail < topology.rails; ++rail) {
    for (const std::string& address : host_addresses(topology, host, rail)) all.push_back(address);
  }
  return all;
}

std::string lab_as_json(const Lab& lab, const std::vector<SpineStatus>& spines,
                        const std::vector<RailStatus>& rails) {
  const Topology& topology = lab.topology();
  nlohmann::json status{{"name", lab.name()},
                        {"mtu_bytes", topology.mtu_bytes},
                        {"queues", topology.queues},
                        {"fabric_only", topology.fabric_only},
                        {"stock", topology.stock},
                        {"coalesce_us", lab.faults().coalesce_us},
                        {"ssh", lab.ssh_path().string()}};
  for (int host = 1; host <= topology.hosts; ++host) {
    status["hosts"].push_back({{"name", host_name(host)},
                               {"leaf", leaf_of(topology, host)},
                               {"addresses", all_addresses(topology, host)}});
  }
  for (const RailStatus& rail : rails) {
    status["rails"].push_back({{"name", rail.name},
                               {"cut", rail.faults.cut},
                               {"rate_bps", rail.faults.rate_bps},
                               {"nic_rate_bps", rail.faults.nic_rate_bps},
                               {"bytes", rail.bytes}});
  }
  for (const SpineStatus& spine : spines) {
    status["spines"].push_back({{"name", spine.name},
                                {"cut", spine.faults.cut},
                                {"loss_percent", spine.loss_percent()},
                                {"rate_bps", spine.faults.rate_bps},
                                {"delay_us", spine.faults.delay_us},
                                {"bytes", spine.bytes},
                                {"packets", spine.packets},
                                {"dropped_packets", spine.dropped_packets}});
  }
  return status.dump(2) + "\n";
}

std::string lab_as_tables(const Lab& lab, const std::vector<SpineStatus>& spines,
                          const std::vector<RailStatus>& rails) {
  const Topology& topology = lab.topology();
  std::string text = fmt::format("lab {}: MTU {}, coalescing {}{}\n\nhost   leaf  addresses\n", lab.name(),
                                 topology.mtu_bytes, format_delay(lab.faults().coalesce_us),
                                 topology.stock ? ", stock hosts" : "");
  for (int host = 1; host <= topology.hosts; ++host) {
    text += fmt::format("{:<6} l{:<4} {}\n", host_name(host), leaf_of(topology, host),
                        join(all_addresses(topology, host), "  "));
  }
  text += "\nrail   state  edge rate   NIC rate  delivered\n";
  for (const RailStatus& rail : rails) {
    text += fmt::format("{:<6} {:<5} {:>10} {:>10} {:>10}\n", rail.name, rail.faults.cut ? "cut" : "up",
                        format_rate(rail.faults.rate_bps), format_rate(rail.faults.nic_rate_bps),
                        format_bytes(static_cast<double>(rail.bytes)));
  }
  text += "\nspine  state     loss      rate    delay  forwarded     packets   dropped\n";
  for (const SpineStatus& spine : spines) {
    text += fmt::format("{:<6} {:<5} {:>7g}% {:>9} {:>8} {:>10} {:>11} {:>9}\n", spine.name,
                        spine.faults.cut ? "cut" : "up", spine.loss_percent(),
                        format_rate(spine.faults.rate_bps), format_delay(spine.faults.delay_us),
                        format_bytes(static_cast<double>(spine.bytes)), spine.packets, spine.dropped_packets);
  }
  return text;
}

}  // namespace

Result<std::string> describe_lab(const Lab& lab, bool as_json) {
  std::vector<SpineStatus> spines;
  for (int spine = 1; spine <= lab.topology().spines; ++spine) {
    const auto status = read_spine(lab, spine);
    if (!status) return fail(status.error().message);
    spines.push_back(*status);
  }
  return read_rails(lab).map([&](const std::vector<RailStatus>& rails) {
    return as_json ? lab_as_json(lab, spines, rails) : lab_as_tables(lab, spines, rails);
  });
}

}  // namespace spindrift::cli
