#include "cli/lab/status.h"

#include <fmt/format.h>

#include <cstdint>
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

Result<SpineStatus> read_spine(const Lab& lab, int spine) {
  SpineStatus status{spine_name(spine), lab.faults().spines.at(spine - 1)};
  const auto links = run_tool_in(lab.namespace_of(status.name), {"ip", "-json", "-stats", "link"});
  if (!links) return fail(links.error().message);
  for (const auto& link : nlohmann::json::parse(*links)) {
    const auto& sent = link.at("stats64").at("tx");
    status.bytes += sent.at("bytes").get<std::uint64_t>();
    status.packets += sent.at("packets").get<std::uint64_t>();
  }
  return dropped_packets(lab, spine).map([&](std::uint64_t dropped) {
    status.dropped_packets = dropped;
    return status;
  });
}

std::string lab_as_json(const Lab& lab, const std::vector<SpineStatus>& spines) {
  const Topology& topology = lab.topology();
  nlohmann::json status{{"name", lab.name()},
                        {"mtu_bytes", topology.mtu_bytes},
                        {"edge_rate_bps", lab.faults().edge_rate_bps},
                        {"ssh", lab.ssh_path().string()}};
  for (int host = 1; host <= topology.hosts; ++host) {
    status["hosts"].push_back({{"name", host_name(host)},
                               {"leaf", leaf_of(topology, host)},
                               {"addresses", host_addresses(topology, host)}});
  }
  for (const SpineStatus& spine : spines) {
    status["spines"].push_back({{"name", spine.name},
                                {"cut", spine.faults.cut},
                                {"loss_percent", spine.loss_percent()},
                                {"rate_bps", spine.faults.rate_bps},
                                {"bytes", spine.bytes},
                                {"packets", spine.packets},
                                {"dropped_packets", spine.dropped_packets}});
  }
  return status.dump(2) + "\n";
}

std::string lab_as_tables(const Lab& lab, const std::vector<SpineStatus>& spines) {
  const Topology& topology = lab.topology();
  std::string text = fmt::format("lab {}: MTU {}, edge rate {}\n\nhost   leaf  addresses\n", lab.name(),
                                 topology.mtu_bytes, format_rate(lab.faults().edge_rate_bps));
  for (int host = 1; host <= topology.hosts; ++host) {
    text += fmt::format("{:<6} l{:<4} {}\n", host_name(host), leaf_of(topology, host),
                        join(host_addresses(topology, host), "  "));
  }
  text += "\nspine  state     loss      rate  forwarded     packets   dropped\n";
  for (const SpineStatus& spine : spines) {
    text +=
        fmt::format("{:<6} {:<5} {:>7g}% {:>9} {:>10} {:>11} {:>9}\n", spine.name,
                    spine.faults.cut ? "cut" : "up", spine.loss_percent(), format_rate(spine.faults.rate_bps),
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
  return as_json ? lab_as_json(lab, spines) : lab_as_tables(lab, spines);
}

}  // namespace spindrift::cli
