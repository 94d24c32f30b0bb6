#include "cli/lab/faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "cli/lab/namespaces.h"

namespace spindrift::cli {
namespace {

constexpr std::uint64_t kMillion = 1'000'000;
constexpr std::uint64_t kEthernetHeaderBytes = 14;

// Creates what is missing and keeps the counter's value, in one transaction.
std::string drop_rules(const SpineFaults& faults) {
  std::string rules =
      "add table inet lab\n"
      "add counter inet lab dropped\n"
      "add chain inet lab faults { type filter hook forward priority 0; }\n"
      "flush chain inet lab faults\n";
  if (faults.cut || faults.loss_ppm == kMillion) {
    rules += "add rule inet lab faults counter name dropped drop\n";
  } else if (faults.loss_ppm > 0) {
    rules += fmt::format("add rule inet lab faults numgen random mod {} < {} counter name dropped drop\n",
                         kMillion, faults.loss_ppm);
  }
  return rules;
}

// An offloaded burst crosses a veth pair whole. Split it before a lossy spine, so that a drop costs one
// packet.
Result<> set_offloads(const Lab& lab, int spine, bool enabled) {
  const std::string state = enabled ? "on" : "off";
  for (const Port& port : uplinks(lab.topology(), spine)) {
    const auto done = run_tool_in(
        lab.namespace_of(port.node),
        {"ethtool", "-K", port.device, "tso", state, "tx-udp-segmentation", state, "tx-gso-list", state});
    if (!done) return fail(done.error().message);
  }
  return {};
}

Result<> change_drops(Lab& lab, const std::vector<int>& spines,
                      const std::function<void(SpineFaults&)>& change) {
  for (const int spine : spines) {
    Faults faults = lab.faults();
    SpineFaults& wanted = faults.spines.at(spine - 1);
    const bool was_lossless = wanted.loss_ppm == 0;
    change(wanted);
    if (was_lossless != (wanted.loss_ppm == 0)) {
      if (auto set = set_offloads(lab, spine, wanted.loss_ppm == 0); !set) return set;
    }
    const auto done =
        run_tool_in(lab.namespace_of(spine_name(spine)), {"nft", "-f", "-"}, drop_rules(wanted));
    if (!done) return fail(done.error().message);
    if (auto recorded = lab.record_faults(faults); !recorded) return recorded;
  }
  return {};
}

Result<> limit_port(const Lab& lab, const Port& port, RateLimit limit) {
  const std::uint64_t frame_bytes = lab.topology().mtu_bytes + kEthernetHeaderBytes;
  if (limit.rate_bps > 0 && limit.queue_bytes < frame_bytes) {
    return fail(fmt::format("bad queue size: it must hold one frame of {} bytes", frame_bytes));
  }
  // Half a millisecond's worth covers a late timer without letting a long burst through.
  const std::uint64_t burst_bytes = std::max(2 * frame_bytes, limit.rate_bps / 8 / 2000);
  const std::string queue = limit.rate_bps == 0 ? "noqueue"
                                                : fmt::format("tbf rate {}bit burst {} limit {}",
                                                              limit.rate_bps, burst_bytes, limit.queue_bytes);
  const auto done =
      run_tool_in(lab.namespace_of(port.node),
                  split(fmt::format("tc qdisc replace dev {} root {}", port.device, queue), ' '));
  if (!done) return fail(done.error().message);
  return {};
}

}  // namespace

Result<> set_loss(Lab& lab, const std::vector<int>& spines, std::uint64_t loss_ppm) {
  return change_drops(lab, spines, [&](SpineFaults& faults) { faults.loss_ppm = loss_ppm; });
}

Result<> cut_spines(Lab& lab, const std::vector<int>& spines) {
  return change_drops(lab, spines, [](SpineFaults& faults) { faults.cut = true; });
}

Result<> heal_spines(Lab& lab, const std::vector<int>& spines) {
  return change_drops(lab, spines, [](SpineFaults& faults) { faults = {.rate_bps = faults.rate_bps}; });
}

Result<> set_rails_cut(Lab& lab, const std::vector<int>& rails, bool cut) {
  Faults faults = lab.faults();
  bool changed = false;
  for (const int rail : rails) changed |= std::exchange(faults.rails.at(rail).cut, cut) != cut;
  if (!changed) return {};

  std::map<std::string, std::string> rules_of_leaf;
  for (int host = 1; host <= lab.topology().hosts; ++host) {
    for (int rail = 0; rail < lab.topology().rails; ++rail) {
      const Port port = downlink(lab.topology(), host, rail);
      std::string& rules = rules_of_leaf.try_emplace(port.node, drop_rules({})).first->second;
      if (!faults.rails.at(rail).cut) continue;
      for (const char* side : {"iifname", "oifname"})
        rules += fmt::format("add rule inet lab faults {} \"{}\" drop\n", side, port.device);
    }
  }
  for (const auto& [leaf, rules] : rules_of_leaf) {
    const auto done = run_tool_in(lab.namespace_of(leaf), {"nft", "-f", "-"}, rules);
    if (!done) return fail(done.error().message);
  }
  return lab.record_faults(faults);
}

Result<> limit_spines(Lab& lab, const std::vector<int>& spines, RateLimit limit) {
  Faults faults = lab.faults();
  for (const int spine : spines) {
    for (const Port& port : uplinks(lab.topology(), spine)) {
      if (auto limited = limit_port(lab, port, limit); !limited) return limited;
    }
    faults.spines.at(spine - 1).rate_bps = limit.rate_bps;
  }
  return lab.record_faults(faults);
}

Result<> limit_edges(Lab& lab, const std::vector<int>& rails, RateLimit limit) {
  Faults faults = lab.faults();
  for (const int rail : rails) {
    for (int host = 1; host <= lab.topology().hosts; ++host) {
      if (auto limited = limit_port(lab, downlink(lab.topology(), host, rail), limit); !limited)
        return limited;
    }
    faults.rails.at(rail).rate_bps = limit.rate_bps;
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
