#include "cli/doctor/doctor.h"

#include <fmt/format.h>

#include "cli/doctor/listener.h"
#include "cli/doctor/output.h"
#include "cli/doctor/peer_checks.h"
#include "io/clock.h"
#include "runtime/identity.h"
#include "wire/address_format.h"

namespace spindrift::cli::doctor {
namespace {

constexpr int kErrorStatus = 1;
constexpr int kWarningStatus = 3;
constexpr unsigned kCallerWaitSeconds = 10;
constexpr unsigned kListenerWaitSeconds = 300;

Checks check_this_host(const info::Host& host, JobSize job) {
  if (job.ranks_per_host == 0) job.ranks_per_host = host.cpus;
  return {check_libfabric(host.software), check_mpi(host.software),
          check_nccl(host.software),      check_environment(host),
          check_interfaces(host),         check_bypass(host, job),
          check_socket_buffers(host),     check_limits(host, job),
          check_ports(host, job),         check_connection_tracking(host, job)};
}

Introduction introduce(const info::Host& host, const EndpointSockets& endpoint, const Checks& checks) {
  Introduction ours{.wire_version = wire::kVersion,
                    .key_fingerprint = host.in_effect.key_fingerprint(),
                    .host_hash = runtime::host_hash(),
                    .has_errors = worst_of(checks) == Severity::kError ? 1U : 0U};
  for (std::size_t index = 0; index < endpoint.rails.size(); ++index) {
    const io::Interface& rail = endpoint.rails[index];
    Locator locator = rail.locator;
    locator.port = endpoint.receiver.locator().port;
    ours.rails.add(locator);
    ours.mtus[index] = static_cast<std::uint16_t>(std::min<std::uint32_t>(rail.mtu, UINT16_MAX));
    if (rail.standby) ours.standby_rails |= static_cast<std::uint8_t>(1U << index);
  }
  Words ids;
  for (const Finding& finding : findings_of(checks)) {
    if (!contains(ids, finding.id)) ids.push_back(finding.id);
  }
  store(host.name, ours.name);
  store(host.software.provider.value_or("").string(), ours.provider);
  store(join(ids, ", "), ours.findings);
  return ours;
}

// Within the range, where there is one, so that a firewall needs no other opening.
std::uint16_t listener_port(const Options& options, const runtime::Settings& settings) {
  if (options.port != 0) return static_cast<std::uint16_t>(options.port);
  return settings.ports.size() > 0 ? settings.ports.first : kDefaultPort;
}

Result<PeerReport> await_caller(const info::Host& host, const Checks& checks, const Options& options) {
  const std::uint16_t port = listener_port(options, host.in_effect);
  Result<Listener> listener = Listener::open(port);
  if (!listener) return tl::unexpected(listener.error());
  const auto endpoint = EndpointSockets::open(*host.rails, host.in_effect);
  if (!endpoint) return tl::unexpected(endpoint.error());

  const unsigned seconds = options.wait_seconds != 0 ? options.wait_seconds : kListenerWaitSeconds;
  tell(fmt::format("waiting {} s on UDP port {}; on the other host, run: spindrift doctor {}{}", seconds,
                   port, io::host_text(endpoint->rails.front().locator),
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

Result<PeerReport> call_listener(const info::Host& host, const Checks& checks, const Options& options) {
  const auto endpoint = EndpointSockets::open(*host.rails, host.in_effect);
  if (!endpoint) return tl::unexpected(endpoint.error());
  auto contact = Contact::open(options.peer, listener_port(options, host.in_effect),
                               endpoint->receiver.locator().type, host.in_effect.ports);
  if (!contact) return tl::unexpected(contact.error());
  const unsigned seconds = options.wait_seconds != 0 ? options.wait_seconds : kCallerWaitSeconds;
  return examine_peer(*endpoint, *contact, introduce(host, *endpoint, checks),
                      {.name = options.peer, .patience_ns = seconds * kSecond, .probes = options.probes});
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

}  // namespace

Result<int> examine(const Options& options) {
  const Result<info::Host> host = info::survey_host();
  if (!host) return tl::unexpected(host.error());
  Checks checks = check_this_host(*host, options.job);
  if (!options.json) print_checks(checks);

  const PeerReport peer = meet_other_host(*host, checks, options);
  checks.insert(checks.end(), peer.checks.begin(), peer.checks.end());
  if (options.json) {
    print_json(host->name, checks, peer.rails);
  } else {
    print_checks(peer.checks);
    for (const RailReport& rail : peer.rails) {
      if (options.list_paths) print_paths(rail);
    }
    print_verdict(checks, options.listen);
  }
  const Severity worst = worst_of(checks);
  return worst == Severity::kError ? kErrorStatus : worst == Severity::kWarning ? kWarningStatus : 0;
}

}  // namespace spindrift::cli::doctor
