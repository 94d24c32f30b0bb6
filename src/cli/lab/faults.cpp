#include "cli/lab/faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "cli/lab/delay_line.h"
#include "cli/lab/namespaces.h"

namespace spindrift::cli {
namespace {

constexpr std::uint64_t kMillion = 1'000'000;
constexpr std::uint64_t kEthernetHeaderBytes = 14;

// Creates what is missing and keeps the counter's value, in one transaction.
std::string empty_rules() {
  return "add table inet lab\n"
         "add counter inet lab dropped\n"
         "add chain inet lab faults { type filter hook forward priority 0; }\n"
         "flush chain inet lab faults\n";
}

std::string spine_rules(const SpineFaults& faults) {
  std::string rules = empty_rules();
  if (faults.cut || faults.loss_ppm == kMillion) {
    rules += "add rule inet lab faults counter name dropped drop\n";
  } else if (faults.loss_ppm > 0) {
    rules += fmt::format("add rule inet lab faults numgen random mod {} < {} counter name dropped drop\n",
                         kMillion, faults.loss_ppm);
  }
  if (faults.delay_us > 0)
    rules += fmt::format("add rule inet lab faults meta mark set {}\n", faults.delay_us);
  return rules;
}

Result<> run_in(const Lab& lab, const std::string& node, const Words& command, std::string_view input = {}) {
  return run_tool_in(lab.namespace_of(node), command, input).map([](const std::string& /*output*/) {});
}

// An offloaded burst crosses a veth pair whole, unless the port that sends it is told to split it.
Result<> split_bursts_at(const Lab& lab, const NodePort& port, bool split) {
  const std::string state = split ? "off" : "on";
  return run_in(
      lab, port.node,
      {"ethtool", "-K", port.device, "tso", state, "tx-udp-segmentation", state, "tx-gso-list", state});
}

// Before a lossy spine too, so that a drop costs one packet.
bool splits_bursts(const Faults& faults, int spine) {
  return faults.coalesce_us > 0 || faults.spines.at(spine - 1).loss_ppm > 0;
}

Result<> change_splitting(const Lab& lab, int spine, const Faults& wanted) {
  const bool split = splits_bursts(wanted, spine);
  if (split == splits_bursts(lab.faults(), spine)) return {};
  for (const NodePort& port : uplinks(lab.topology(), spine)) {
    if (auto done = split_bursts_at(lab, port, split); !done) return done;
  }
  return {};
}

// With iptables, since many kernels have its queue target and not that of nftables.
Result<> divert_to_delay_line(const Lab& lab, int spine, bool diverted) {
  for (const auto& [tool, needed] :
       {std::pair("iptables", lab.topology().ipv4), std::pair("ip6tables", lab.topology().ipv6)}) {
    if (!needed) continue;
    const std::string command = fmt::format("{} -w -t mangle {} POSTROUTING -j NFQUEUE --queue-num {}", tool,
                                            diverted ? "-A" : "-D", kDelayQueue);
    if (auto done = run_in(lab, spine_name(spine), split(command, ' ')); !done) return done;
  }
  return {};
}

Result<> change_spine(Lab& lab, int spine, const std::function<void(SpineFaults&)>& change) {
  Faults faults = lab.faults();
  SpineFaults& wanted = faults.spines.at(spine - 1);
  const bool was_delayed = wanted.delay_us > 0;
  change(wanted);
  const bool is_delayed = wanted.delay_us > 0;
  return change_splitting(lab, spine, faults)
      .and_then([&] {
        return run_in(lab, spine_name(spine), {"nft", "-f", "-"}, spine_rules(wanted));
      })
      .and_then([&] {
        return is_delayed == was_delayed ? Result<>() : divert_to_delay_line(lab, spine, is_delayed);
      })
      .and_then([&] { return lab.record_faults(faults); });
}

Result<> change_spines(Lab& lab, const std::vector<int>& spines,
                       const std::function<void(SpineFaults&)>& change) {
  for (const int spine : spines) {
    if (auto changed = change_spine(lab, spine, change); !changed) return changed;
  }
  return {};
}

Result<> limit_port(const Lab& lab, const NodePort& port, RateLimit limit) {
  const std::uint64_t frame_bytes = lab.topology().mtu_bytes + kEthernetHeaderBytes;
  if (limit.rate_bps > 0 && limit.queue_bytes < frame_bytes) {
    return fail(fmt::format("bad queue size: it must hold one frame of {} bytes", frame_bytes));
  }
  // Half a millisecond's worth covers a late timer without letting a long burst through.
  const std::uint64_t burst_bytes = std::max(2 * frame_bytes, limit.rate_bps / 8 / 2000);
  const std::string queue = limit.rate_bps == 0 ? "noqueue"
                                                : fmt::format("tbf rate {}bit burst {} limit {}",
                                                              limit.rate_bps, burst_bytes, limit.queue_bytes);
  return run_in(lab, port.node,
                split(fmt::format("tc qdisc replace dev {} root {}", port.device, queue), ' '));
}

NodePort nic_of(const Topology& /*topology*/, int host, int rail) {
  return {host_name(host), rail_name(rail)};
}

Result<> limit_rails(Lab& lab, const std::vector<int>& rails, RateLimit limit, decltype(downlink)& port_of,
                     std::uint64_t RailFaults::*rate_bps) {
  Faults faults = lab.faults();
  for (const int rail : rails) {
    for (int host = 1; host <= lab.topology().hosts; ++host) {
      if (auto limited = limit_port(lab, port_of(lab.topology(), host, rail), limit); !limited)
        return limited;
    }
    faults.rails.at(rail).*rate_bps = limit.rate_bps;
  }
  return lab.record_faults(faults);
}

// A veth device merges only what comes from a port without offloads.
Result<> coalesce_at(const Lab& lab, int host, int rail, std::uint64_t coalesce_us) {
  const bool on = coalesce_us > 0;
  const NodePort nic = nic_of(lab.topology(), host, rail);
  const Words timing = {fmt::format("{}/gro_flush_timeout={}", nic.device, coalesce_us * 1000),
                        fmt::format("{}/napi_defer_hard_irqs={}", nic.device, on ? 1 : 0)};
  return split_bursts_at(lab, downlink(lab.topology(), host, rail), on)
      .and_then([&] {
        return run_in(lab, nic.node, {"ethtool", "-K", nic.device, "gro", on ? "on" : "off"});
      })
      .and_then([&] { return set_device_attributes_in(lab.namespace_of(nic.node), timing); });
}

}  // namespace

Result<> set_loss(Lab& lab, const std::vector<int>& spines, std::uint64_t loss_ppm) {
  return change_spines(lab, spines, [&](SpineFaults& faults) { faults.loss_ppm = loss_ppm; });
}

Result<> set_delays(Lab& lab, const std::vector<int>& spines, const std::vector<std::uint64_t>& delays_us) {
  if (delays_us.size() > spines.size()) {
    return fail(fmt::format("{} delays are too many: expected at most {}, one for each spine",
                            delays_us.size(), spines.size()));
  }
  if (std::ranges::max(delays_us) > 0) {
    const auto started =
        find_tool("iptables").and_then([&](const Path& /*tool*/) { return start_delay_line(lab); });
    if (!started) return fail(started.error().message);
  }
  std::size_t next = 0;
  return change_spines(lab, spines, [&](SpineFaults& faults) {
    faults.delay_us = delays_us[std::min(next++, delays_us.size() - 1)];
  });
}

Result<> cut_spines(Lab& lab, const std::vector<int>& spines) {
  return change_spines(lab, spines, [](SpineFaults& faults) { faults.cut = true; });
}

Result<> heal_spines(Lab& lab, const std::vector<int>& spines) {
  return change_spines(lab, spines, [](SpineFaults& faults) {
    faults.loss_ppm = 0;
    faults.cut = false;
  });
}

Result<> set_rails_cut(Lab& lab, const std::vector<int>& rails, bool cut) {
  Faults faults = lab.faults();
  bool changed = false;
  for (const int rail : rails) changed |= std::exchange(faults.rails.at(rail).cut, cut) != cut;
  if (!changed) return {};

  std::map<std::string, std::string> rules_of_leaf;
  for (int host = 1; host <= lab.topology().hosts; ++host) {
    for (int rail = 0; rail < lab.topology().rails; ++rail) {
      const NodePort port = downlink(lab.topology(), host, rail);
      std::string& rules = rules_of_leaf.try_emplace(port.node, empty_rules()).first->second;
      if (!faults.rails.at(rail).cut) continue;
      for (const char* side : {"iifname", "oifname"})
        rules += fmt::format("add rule inet lab faults {} \"{}\" drop\n", side, port.device);
    }
  }
  for (const auto& [leaf, rules] : rules_of_leaf) {
    if (auto done = run_in(lab, leaf, {"nft", "-f", "-"}, rules); !done) return done;
  }
  return lab.record_faults(faults);
}

Result<> limit_spines(Lab& lab, const std::vector<int>& spines, RateLimit limit) {
  Faults faults = lab.faults();
  for (const int spine : spines) {
    for (const NodePort& port : uplinks(lab.topology(), spine)) {
      if (auto limited = limit_port(lab, port, limit); !limited) return limited;
    }
    faults.spines.at(spine - 1).rate_bps = limit.rate_bps;
  }
  return lab.record_faults(faults);
}

Result<> limit_edges(Lab& lab, const std::vector<int>& rails, RateLimit limit) {
  return limit_rails(lab, rails, limit, downlink, &RailFaults::rate_bps);
}

Result<> limit_nics(Lab& lab, const std::vector<int>& rails, RateLimit limit) {
  return limit_rails(lab, rails, limit, nic_of, &RailFaults::nic_rate_bps);
}

Result<> set_coalescing(Lab& lab, std::uint64_t coalesce_us) {
  Faults faults = lab.faults();
  faults.coalesce_us = coalesce_us;
  for (int spine = 1; spine <= lab.topology().spines; ++spine) {
    if (auto changed = change_splitting(lab, spine, faults); !changed) return changed;
  }
  for (int host = 1; host <= lab.topology().hosts; ++host) {
    for (int rail = 0; rail < lab.topology().rails; ++rail) {
      if (auto set = coalesce_at(lab, host, rail, coalesce_us); !set) return set;
    }
  }
  return lab.record_faults(faults);
}

Result<std::uint64_t> dropped_packets(const Lab& lab, int spine) {
  const auto listing = run_tool_in(lab.namespace_of(spine_name(spine)), {"nft", "list", "counters"});
  if (!listing) return fail(listing.error().message);
  constexpr std::string_view kLabel = "packets ";
  const std::size_t at = listing->find(kLabel);
  return at == std::string::npos ? 0 : std::strtoull(listing->c_str() + at + kLabel.size(), nullptr, 10);
}

}  // namespace spindrift::cli
