#include "cli/doctor/doctor.h"

#include <fmt/format.h>

#include "cli/doctor/cluster_checks.h"
#include "cli/doctor/cluster_output.h"
#include "cli/doctor/listener.h"
#include "cli/doctor/output.h"
#include "cli/doctor/peer_checks.h"
#include "io/clock.h"

namespace spindrift::cli::doctor {
namespace {

constexpr int kErrorStatus = 1;
constexpr int kWarningStatus = 3;
constexpr unsigned kCallerWaitSeconds = 10;
constexpr unsigned kListenerWaitSeconds = 300;

// Within the range, where there is one, so that a firewall needs no other opening.
std::uint16_t listener_port(const Options& options, const runtime::Settings& settings) {
  if (options.port != 0) return static_cast<std::uint16_t>(options.port);
  return settings.ports.size() > 0 ? settings.ports.first : kDefaultPort;
}

Result<PeerReport> await_caller(const info::Host& host, const Checks& checks, const Options& options) {
  const std::uint16_t port = listener_port(options, host.in_effect);
  const Result<std::string> token = token_for_listener();
  if (!token) return tl::unexpected(token.error());
  Result<ProbeListener> listener = ProbeListener::open(port, *token);
  if (!listener) return tl::unexpected(listener.error());
  const auto endpoint = EndpointSockets::open(*host.rails, host.in_effect);
  if (!endpoint) return tl::unexpected(endpoint.error());

  const unsigned seconds = options.wait_seconds != 0 ? options.wait_seconds : kListenerWaitSeconds;
  tell(fmt::format("waiting {} s on UDP port {}; on the other host, run: {}={} spindrift doctor {}{}",
                   seconds, port, kTokenVariable, *token, io::host_text(endpoint->rails.front().locator),
                   options.port != 0 ? fmt::format(" --port {}", port) : ""));
  Check check{.name = "peer"};
  if (const auto caller =
          listener->serve(*endpoint, introduce(host, *endpoint, checks), io::now() + seconds * kSecond)) {
    check.summary = fmt::format("{} has probed the paths, and has the results", *caller);
  } else {
    check.fail(
        "no-caller", fmt::format("no host finished a probe within {} s", seconds),
        "start the other host's doctor sooner, or give --wait; if it did run, it has printed the cause");
  }
  return PeerReport{.checks = {check}};
}

PeerOptions peer_options(const Options& options, bool is_agent) {
  const unsigned seconds = options.wait_seconds != 0 ? options.wait_seconds : kCallerWaitSeconds;
  return {
      .name = options.peer, .patience_ns = seconds * kSecond, .probes = options.probes, .is_agent = is_agent};
}

Result<PeerReport> call_own_agent(const info::Host& host, const Checks& checks, const Options& options) {
  if (!is_host_name(options.peer)) return fail(fmt::format("'{}' is not a host's name", options.peer));
  const PeerOptions peer = peer_options(options, true);
  Remote agent(options.peer, options.cluster.ssh, doctor_agent_command(options.job));
  const Nanos deadline = io::now() + std::max(kAgentStartNs, peer.patience_ns);
  if (const Result<HostReport> started = agent.receive<HostReport>(deadline); !started) {
    Check check{.name = "peer"};
    check.fail(
        "no-agent", fmt::format("{}: {}", options.peer, started.error().message),
        fmt::format(
            "{}. Or run `spindrift doctor --listen` there, and set {} here to the token that it prints",
            kStartAgentCure, kTokenVariable));
    return PeerReport{.checks = {check}};
  }
  agent.send({{"listen", options.port}});
  const Result<Invitation> invitation = agent.receive<Invitation>(io::now() + kAgentStartNs);
  if (!invitation) return fail(fmt::format("on {}: {}", options.peer, invitation.error().message));
  return accept_invitation(host, checks, *invitation, peer);
}

Result<PeerReport> call_listener(const info::Host& host, const Checks& checks, const Options& options) {
  const Result<std::string> token = given_token();
  if (!token) return tl::unexpected(token.error());
  if (token->empty()) return call_own_agent(host, checks, options);
  return accept_invitation(host, checks, {{options.peer}, listener_port(options, host.in_effect), *token},
                           peer_options(options, false));
}

PeerReport meet_other_host(const info::Host& host, const Checks& checks, const Options& options) {
  if (!options.listen && options.peer.empty()) return {};
  const auto meet = options.listen ? await_caller : call_listener;
  const Result<PeerReport> report =
      host.rails ? meet(host, checks, options) : fail("this host has no interface for it");
  if (report) return *report;
  Check check{.name = "peer"};
  check.fail("no-probe", "the probe could not start: " + report.error().message,
             "correct that, and try again");
  return {.checks = {check}};
}

int status_for(const Checks& checks) {
  const Severity worst = worst_of(checks);
  return worst == Severity::kError ? kErrorStatus : worst == Severity::kWarning ? kWarningStatus : 0;
}

Result<int> examine_cluster(const Options& options) {
  const Result<Words> hosts = chosen_hosts(options.cluster);
  if (!hosts) return tl::unexpected(hosts.error());
  ClusterSurvey survey = survey_cluster(*hosts, options);
  mark_slow_pairs(survey);
  Checks checks{check_agents(survey)};
  const auto has_reported = [](const Member& member) { return !member.report.facts.empty(); };
  const auto reports = std::ranges::count_if(survey.members, has_reported);
  if (reports > 0) checks.push_back(check_members(survey));
  if (reports > 1) checks.insert(checks.end(), {check_differences(survey), check_pairs(survey)});
  if (options.json) {
    print_cluster_json(survey, checks);
  } else {
    print_checks(checks);
    print_matrix(survey);
    print_verdict(checks, false);
  }
  return status_for(checks);
}

}  // namespace

Result<int> examine(const Options& options) {
  if (options.cluster.names_hosts()) return examine_cluster(options);
  const Result<info::Host> host = info::survey_host();
  if (!host) return tl::unexpected(host.error());
  Checks checks = check_this_host(*host, options.job);
  if (options.is_agent) {
    serve_as_agent(*host, checks);
    return 0;
  }
  if (!options.json) print_checks(checks);

  const PeerReport peer = meet_other_host(*host, checks, options);
  checks.insert(checks.end(), peer.checks.begin(), peer.checks.end());
  if (options.json) {
    print_json(report_json(host->name, checks, peer.rails));
  } else {
    print_checks(peer.checks);
    for (const RailReport& rail : peer.rails) {
      if (options.list_paths) print_paths(rail);
    }
    print_verdict(checks, options.listen);
  }
  return status_for(checks);
}

}  // namespace spindrift::cli::doctor
