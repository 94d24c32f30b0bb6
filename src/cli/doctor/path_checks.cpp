#include "cli/doctor/path_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "cli/system/text.h"

namespace spindrift::cli::doctor {
namespace {

using Paths = std::vector<PathReport>;
using PathTest = std::function<bool(const PathReport&)>;

// Less than this is retransmitted unnoticed, and is too little to measure.
constexpr double kNoticeableLoss = 0.001;
constexpr unsigned kLeastLostPackets = 3;
// The transport rests a path at three times the median. The margin keeps the hosts' own jitter out.
constexpr Nanos kSlowFactor = 3;
constexpr Nanos kSlowMarginNs = 250 * kMicrosecond;
constexpr std::size_t kLeastPathsToSpread = 16;
constexpr const char* kRouterBlame = "; this holds for every path that was traced through ";

// Names the routers on which every traced path has the fault, while other routers' paths do not.
std::string blame(const Paths& paths, const PathTest& has_fault) {
  constexpr unsigned kLeastWitnesses = 3;
  std::map<std::string, Paths> by_router;
  for (const PathReport& path : paths) {
    if (!path.via.empty()) by_router[path.via].push_back(path);
  }
  Words suspects;
  for (const auto& [router, its_paths] : by_router) {
    if (its_paths.size() >= kLeastWitnesses && std::ranges::all_of(its_paths, has_fault))
      suspects.push_back(router);
  }
  if (suspects.empty() || suspects.size() == by_router.size()) return "";
  return kRouterBlame + join(suspects, " and ");
}

void judge_dead_paths(const Paths& paths, Check& check) {
  const auto dead = std::ranges::count_if(paths, &PathReport::is_dead);
  if (dead == 0) return;
  const PathTest is_dead_outward = [](const PathReport& path) { return path.arrived == 0; };
  const auto outward = std::ranges::count_if(paths, is_dead_outward);
  check.warn(
      "dead-paths",
      fmt::format("{} of {} paths are dead, {} on the way out and {} on the way back{}", dead, paths.size(),
                  outward, dead - outward, blame(paths, is_dead_outward)),
      "jobs go round them, with less bandwidth. Look for a switch or link that drops packets while routes "
      "still lead through it, or a firewall that filters by source port");
}

// Yields the share of round trips that failed.
double judge_loss(const Paths& live, Check& check) {
  unsigned sent = 0;
  unsigned out = 0;
  unsigned back = 0;
  for (const PathReport& path : live) {
    sent += path.sent;
    out += path.lost_out();
    back += path.lost_back();
  }
  const double share = static_cast<double>(out + back) / sent;
  if (share < kNoticeableLoss || out + back < kLeastLostPackets) return share;
  const auto lossy =
      std::ranges::count_if(live, [](const PathReport& path) { return path.answered < path.sent; });
  check.warn(
      "packet-loss",
      fmt::format(
          "{:.3g}% of packets are lost on the way out and {:.3g}% on the way back, on {} of {} paths{}",
          100.0 * out / sent, 100.0 * back / (sent - out), lossy, live.size(),
          blame(live, [](const PathReport& path) { return path.lost_out() > 0; })),
      "jobs retransmit what is lost, at a cost in tail latency. Look at the error and drop counters of the "
      "switches' "
      "ports, "
      "and at `ethtool -S` on both hosts");
  return share;
}

void judge_delay(const Paths& live, Nanos fastest_ns, Nanos slowest_ns, Check& check) {
  const PathTest is_slow = [&](const PathReport& path) {
    return is_far_slower(path.median_rtt_ns, fastest_ns);
  };
  if (const auto slow = std::ranges::count_if(live, is_slow); slow > 0) {
    check.warn(
        "slow-paths",
        fmt::format("{} of {} paths are slow: a round trip takes up to {}, against {} on the best{}", slow,
                    live.size(), format_delay(slowest_ns), format_delay(fastest_ns), blame(live, is_slow)),
        "jobs avoid them. Look for a link that runs below its speed, or that other traffic fills");
  }
}

// Yields the least MTU that was found, or zero.
unsigned judge_path_mtu(const RailReport& rail, Paths live, Check& check) {
  std::erase_if(live, [](const PathReport& path) { return path.mtu == 0; });
  if (live.empty()) return 0;
  const unsigned least = std::ranges::min(live, {}, &PathReport::mtu).mtu;
  if (least == rail.mtu) return least;
  const PathTest is_narrow = [&](const PathReport& path) { return path.mtu < rail.mtu; };
  const std::string problem = fmt::format(
      "{} of {} paths drop large packets: their MTU is {}, and the hosts send {}{}",
      std::ranges::count_if(live, is_narrow), live.size(), least, rail.mtu, blame(live, is_narrow));
  const std::string cure = fmt::format("raise the MTU of the switches' ports to {}", rail.mtu);
  if (least < least_mtu(rail.local)) {
    check.fail("path-mtu", problem,
               fmt::format("{}; Spindrift needs at least {}", cure, least_mtu(rail.local)));
  } else {
    check.warn("path-mtu", problem,
               fmt::format("{}, or on both hosts: ip link set {} mtu {}", cure, rail.interface, least));
  }
  return least;
}

std::string judge_spread(const RailReport& rail, Check& check) {
  if (!rail.hops) return "routes unknown";
  if (*rail.hops == 0) return "no router between";
  const std::string hops = fmt::format("{} hop{}", *rail.hops, *rail.hops == 1 ? "" : "s");
  if (!rail.routes) return hops + (*rail.hops == 1 ? "" : ", whose routers do not tell the routes");
  if (*rail.routes > 1) return fmt::format("{} routes of {}", *rail.routes, hops);
  if (rail.paths.size() >= kLeastPathsToSpread) {
    check.warn(
        "no-spread",
        fmt::format("all {} source ports take the same routers, so spraying gains nothing",
                    rail.paths.size()),
        "make the switches' ECMP hash include UDP ports (on Linux: net.ipv4.fib_multipath_hash_policy=1, and "
        "net.ipv6's). If the network has one route, set FI_SPINDRIFT_PATHS=8");
  }
  return "1 route of " + hops;
}

}  // namespace

bool names_a_router(const Finding& finding) { return mentions(finding.problem, kRouterBlame); }

bool is_far_slower(Nanos rtt_ns, Nanos usual_ns) { return rtt_ns > kSlowFactor * usual_ns + kSlowMarginNs; }

std::string format_delay(Nanos delay_ns) {
  const double microseconds = static_cast<double>(delay_ns) / kMicrosecond;
  if (microseconds < 999.5) return fmt::format("{:.3g} us", microseconds);
  return fmt::format("{:.{}f} ms", microseconds / 1000, microseconds < 100'000 ? 2 : 0);
}

Check check_paths(const RailReport& rail) {
  Paths live = rail.paths;
  std::erase_if(live, std::mem_fn(&PathReport::is_dead));
  const auto [fastest, slowest] = std::ranges::minmax(live, {}, &PathReport::median_rtt_ns);

  Check check;
  judge_dead_paths(rail.paths, check);
  const double loss = judge_loss(live, check);
  judge_delay(live, fastest.median_rtt_ns, slowest.median_rtt_ns, check);
  const unsigned mtu = judge_path_mtu(rail, live, check);
  const std::string routes = judge_spread(rail, check);
  check.summary =
      fmt::format("{} of {} paths, {:.3g}% lost, round trip {} to {}, MTU {}, {}", live.size(),
                  rail.paths.size(), 100 * loss, format_delay(fastest.median_rtt_ns),
                  format_delay(slowest.median_rtt_ns), mtu == 0 ? "unknown" : std::to_string(mtu), routes);
  return check;
}

}  // namespace spindrift::cli::doctor
