#include "cli/doctor/peer_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "cli/doctor/path_checks.h"
#include "transport/route.h"

namespace spindrift::cli::doctor {
namespace {

constexpr const char* kOpenPortsCure =
    "let UDP in on both hosts, in both directions: answers come from other ports, so a rule for established "
    "flows is not enough. To open only a range, name it in FI_SPINDRIFT_PORTS";
constexpr const char* kChooseNetworkCure =
    "set FI_SPINDRIFT_IFACE on both hosts to the subnet that they share";

bool is_same_host(const Locator& one, const Locator& other) {
  return one.type == other.type && one.host == other.host;
}

void report_silence(const Contact& contact, const PeerOptions& options, Check& check) {
  const std::string& name = options.name;
  const std::string where = to_string(contact.listener());
  const std::string start = fmt::format(
      "run `spindrift doctor --listen` on {}, with the same --port and FI_SPINDRIFT_PORTS, or unset {} to "
      "have it started",
      name, kTokenVariable);
  switch (contact.explain_silence()) {
    case Contact::Silence::kWrongToken:
      return check.fail("wrong-token", where + " has another token",
                        fmt::format("set {} to the one that the listener printed", kTokenVariable));
    case Contact::Silence::kBusy:
      return check.fail("listener-busy", where + " serves another caller",
                        "wait for that probe to end, and start a new listener");
    case Contact::Silence::kBlockedHere:
      return check.fail("firewall", "this host's firewall refuses to send UDP to " + where, kOpenPortsCure);
    case Contact::Silence::kBlocked:
      return check.fail("firewall", fmt::format("TCP reaches {}, but UDP does not get there and back", where),
                        kOpenPortsCure);
    case Contact::Silence::kNoListener:
      if (options.is_agent)
        return check.fail("firewall", "a firewall rejects calls to " + where, kOpenPortsCure);
      return check.fail("no-listener", fmt::format("{} is up, but refuses calls to {}", name, where), start);
    case Contact::Silence::kNoRoute:
      return check.fail("unreachable", "there is no route to " + where,
                        "add one, or give an address of the network that the hosts share");
    case Contact::Silence::kTotal:
      if (options.is_agent) {
        return check.fail("unreachable",
                          fmt::format("{} is up, but {} answers neither UDP nor TCP", name, where),
                          fmt::format("check the links and routes between them, or {}", kOpenPortsCure));
      }
      return check.fail(
          "unreachable",
          fmt::format("{} answers neither UDP nor TCP: the host is down or cut off, or a firewall hides it",
                      where),
          fmt::format("{}; if `ping {}` answers, {}", start, name, kOpenPortsCure));
  }
}

void compare_hosts(const Introduction& ours, const Introduction& theirs, const PeerOptions& options,
                   Check& check) {
  const std::string& name = options.name;
  if (const std::string findings = text_of(theirs.findings); !findings.empty()) {
    check.findings.push_back({theirs.has_errors != 0 ? Severity::kError : Severity::kWarning, "peer-findings",
                              fmt::format("{} has findings of its own: {}", name, findings),
                              options.is_agent
                                  ? fmt::format("`spindrift doctor --hosts {}` prints their cures", name)
                                  : "the listener has printed their cures"});
  }
  if (ours.wire_version != theirs.wire_version) {
    check.fail("version-mismatch",
               fmt::format("{} speaks version {} of the wire format, and this host {}", name,
                           theirs.wire_version, ours.wire_version),
               "install one release of Spindrift on all hosts");
  }
  if (ours.key_fingerprint != theirs.key_fingerprint) {
    const bool both = ours.key_fingerprint != 0 && theirs.key_fingerprint != 0;
    check.fail("key-mismatch",
               both ? "the hosts have different keys"
                    : fmt::format("only {} has a key", ours.key_fingerprint != 0 ? "this host" : name),
               "copy one key to all hosts, and name it in FI_SPINDRIFT_KEY_FILE on each");
  }
  if (ours.provider != theirs.provider && ours.provider[0] != 0 && theirs.provider[0] != 0) {
    check.warn("prefix-mismatch",
               fmt::format("{} has its provider at {}, but `spindrift run` will look there for {}", name,
                           text_of(theirs.provider), text_of(ours.provider)),
               "install Spindrift at the same path on all hosts");
  }
  if (theirs.rails.size() == 0 || ours.rails.type() != theirs.rails.type()) {
    check.fail("family-mismatch",
               fmt::format("this host would use {}, and {} another family of addresses",
                           io::host_text(ours.rails[0]), name),
               kChooseNetworkCure);
  }
}

// No path answers.
Check explain_dead_rail(const RailReport& rail, Contact& contact, const std::string& name) {
  Check check{.summary = fmt::format("0 of {} paths", rail.paths.size())};
  const bool arrived = rail.seen_as.type != Locator::Type::kNone;
  if (arrived) {
    check.fail("firewall",
               fmt::format("packets reach {}, but none from there reaches {}", name, to_string(rail.local)),
               kOpenPortsCure);
  } else if (rail.send_error == EPERM || contact.answers_at(rail.remote)) {
    check.fail(
        "firewall",
        fmt::format("the listener's own port answers, but no packet reaches {}, where a rank would receive",
                    to_string(rail.remote)),
        kOpenPortsCure);
  } else {
    check.fail("rail-unreachable",
               fmt::format("nothing from {} reaches {}{}", rail.interface, io::host_text(rail.remote),
                           rail.send_error == 0 ? "" : ": " + io::describe_errno(rail.send_error)),
               fmt::format("check that network's cables and routes, or {}", kChooseNetworkCure));
  }
  return check;
}

bool has_live_path(const RailReport& rail) { return !std::ranges::all_of(rail.paths, &PathReport::is_dead); }

Check judge_rail(const RailReport& rail, Contact& contact, const std::string& name) {
  const bool is_translated =
      rail.seen_as.type != Locator::Type::kNone && !is_same_host(rail.seen_as, rail.local);
  if (!is_translated) return has_live_path(rail) ? check_paths(rail) : explain_dead_rail(rail, contact, name);
  Check check{.summary = "through NAT"};
  check.fail(
      "nat",
      fmt::format("{} sees our {} as {}", name, io::host_text(rail.local), io::host_text(rail.seen_as)),
      "ranks must reach each other at their own addresses: route between them without NAT, or give "
      "containers "
      "the host's network");
  return check;
}

// The one of ours that a job would pair with that rail of theirs.
std::size_t nearest_rail(const EndpointSockets& endpoint, const Introduction& ours,
                         const Introduction& theirs, std::size_t rail) {
  transport::Config config;
  for (const io::Interface& interface : endpoint.rails)
    config.rails.push_back({.prefix_bits = interface.prefix_bits});
  return transport::plan_route(config, {.locators = ours.rails}, {.locators = theirs.rails}, rail).local;
}

}  // namespace

PeerReport examine_peer(const EndpointSockets& endpoint, Contact& contact, const Introduction& ours,
                        const PeerOptions& options) {
  Check peer{.name = "peer"};
  const std::optional<Introduction> theirs = contact.greet(ours, options.patience_ns);
  if (!theirs) {
    report_silence(contact, options, peer);
    return {.checks = {peer}};
  }
  peer.summary = fmt::format("{} answers at {}", text_of(theirs->name), to_string(contact.listener()));
  if (options.compares_hosts) compare_hosts(ours, *theirs, options, peer);

  PeerReport report;
  std::vector<bool> is_spare;  // for each check of a rail
  for (std::size_t index = 0; index < theirs->rails.size() && ours.rails.type() == theirs->rails.type();
       ++index) {
    const Locator remote = theirs->rails[index];
    const std::size_t nearest = nearest_rail(endpoint, ours, *theirs, index);
    const io::Interface& local = endpoint.rails[nearest];
    Check check{.summary = "not probed"};
    if (is_same_host(local.locator, remote) && ours.host_hash != theirs->host_hash) {
      check.fail("same-address", fmt::format("both hosts would use the address {}", io::host_text(remote)),
                 kChooseNetworkCure);
    } else if (const auto rail = probe_rail(endpoint, contact, *theirs, {nearest, index}, options.probes);
               !rail) {
      peer.fail("unreachable", rail.error().message,
                options.is_agent ? "try again" : "start a new listener, and try again");
      break;
    } else {
      check = judge_rail(report.rails.emplace_back(*rail), contact, options.name);
      if (options.compares_hosts && has_live_path(*rail) && local.mtu != theirs->mtus[index]) {
        check.warn("mtu-mismatch",
                   fmt::format("{} has an MTU of {} here and {} on {}, so the smaller is used", local.name,
                               local.mtu, theirs->mtus[index], options.name),
                   "give the hosts one MTU: the largest that the switches pass");
      }
    }
    check.name = "paths";
    check.summary = fmt::format("{} to {}: {}", local.name, io::host_text(remote), check.summary);
    report.checks.push_back(check);
    is_spare.push_back(local.standby || (theirs->standby_rails >> index & 1) != 0);
  }
  contact.say_goodbye();

  // One working rail carries a job, and those on standby are then not missed.
  const auto works = [](const Check& check) {
    return std::ranges::count(check.findings, Severity::kError, &Finding::severity) == 0;
  };
  const bool any_works = std::ranges::any_of(report.checks, works);
  for (std::size_t index = 0; index < report.checks.size() && any_works; ++index) {
    std::vector<Finding>& findings = report.checks[index].findings;
    if (is_spare[index] && !works(report.checks[index])) findings.clear();
    for (Finding& finding : findings) finding.severity = Severity::kWarning;
  }
  report.checks.insert(report.checks.begin(), peer);
  return report;
}

}  // namespace spindrift::cli::doctor
