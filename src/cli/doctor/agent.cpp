#include "cli/doctor/agent.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/cluster/token.h"
#include "cli/doctor/listener.h"
#include "cli/doctor/output.h"
#include "io/clock.h"
#include "runtime/identity.h"

namespace spindrift::cli::doctor {
namespace {

Words addresses_of(const info::Host& host) {
  Words addresses;
  for (const io::Interface& rail : host.rails.value_or(std::vector<io::Interface>())) {
    if (!rail.loopback && rail.locator.type != Locator::Type::kMac)
      addresses.push_back(io::host_text(rail.locator));
  }
  return addresses;
}

// On any free port unless one is given, but within the range, so that a firewall needs no other opening.
Result<ProbeListener> open_for_starter(std::uint16_t port, io::PortRange range, const std::string& token) {
  if (port != 0 || range.size() == 0) return ProbeListener::open(port, token);
  for (port = range.first;; ++port) {
    if (auto listener = ProbeListener::open(port, token); listener || port == range.last) return listener;
  }
}

Result<> listen_once(const info::Host& host, const Checks& checks, std::uint16_t port) {
  const Words addresses = addresses_of(host);
  if (addresses.empty()) return fail("it has no address that another host could reach");
  const Result<std::string> token = random_token();
  if (!token) return tl::unexpected(token.error());
  Result<ProbeListener> listener = open_for_starter(port, host.in_effect.ports, *token);
  if (!listener) return tl::unexpected(listener.error());
  const auto endpoint = EndpointSockets::open(*host.rails, host.in_effect);
  if (!endpoint) return tl::unexpected(endpoint.error());
  answer_starter(Invitation{addresses, listener->port(), *token});
  listener->serve_until_readable(*endpoint, introduce(host, *endpoint, checks), STDIN_FILENO);
  return {};
}

ProbeResult sum_up(const PeerReport& report) {
  ProbeResult result{.findings = findings_of(report.checks)};
  Words summaries;
  for (const Check& check : report.checks) {
    if (check.name == "paths") summaries.push_back(check.summary);
  }
  result.summary = join(summaries, "; ");
  for (const RailReport& rail : report.rails) {
    for (const PathReport& path : rail.paths) {
      if (path.is_dead()) continue;
      result.rtt_ns = result.connected ? std::min(result.rtt_ns, path.median_rtt_ns) : path.median_rtt_ns;
      result.connected = true;
    }
  }
  return result;
}

Result<> probe_once(const info::Host& host, const Checks& checks, const ProbeOrder& order) {
  return accept_invitation(host, checks, order.invitation,
                           {.name = order.name,
                            .patience_ns = order.patience_ns,
                            .probes = order.probes,
                            .is_agent = true,
                            .compares_hosts = false})
      .map([](const PeerReport& report) { answer_starter(sum_up(report)); });
}

}  // namespace

Words doctor_agent_command(JobSize job) {
  Words arguments{"doctor", fmt::format("--hosts={}", job.hosts)};
  if (job.ranks_per_host != 0) arguments.push_back(fmt::format("--ranks-per-host={}", job.ranks_per_host));
  return agent_command(arguments);
}

void serve_as_agent(const info::Host& host, const Checks& checks) {
  answer_starter(HostReport{findings_of(checks), facts_of(host), addresses_of(host), runtime::host_hash()});
  while (const std::optional<AgentMessage> order = next_order()) {
    const Result<> done = order->contains("listen")
                              ? listen_once(host, checks, order->at("listen").get<std::uint16_t>())
                              : probe_once(host, checks, order->at("probe").get<ProbeOrder>());
    if (!done) answer_starter_with(done.error());
  }
}

Result<PeerReport> accept_invitation(const info::Host& host, const Checks& checks,
                                     const Invitation& invitation, const PeerOptions& options) {
  if (!host.rails) return fail("this host has no interface for it");
  const auto endpoint = EndpointSockets::open(*host.rails, host.in_effect);
  if (!endpoint) return tl::unexpected(endpoint.error());
  const Introduction ours = introduce(host, *endpoint, checks);
  const auto contact_at = [&](const std::string& address) {
    return Contact::open(address, invitation.port, invitation.token, endpoint->receiver.locator().type,
                         host.in_effect.ports);
  };
  // One rail may be dead while a job would run on the others.
  if (invitation.addresses.size() > 1) {
    for (const std::string& address : invitation.addresses) {
      if (auto contact = contact_at(address); contact && contact->greet(ours, kSecond))
        return examine_peer(*endpoint, *contact, ours, options);
    }
  }
  auto contact = contact_at(invitation.addresses.at(0));
  if (!contact) return tl::unexpected(contact.error());
  return examine_peer(*endpoint, *contact, ours, options);
}

}  // namespace spindrift::cli::doctor
