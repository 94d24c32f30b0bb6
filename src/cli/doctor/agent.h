#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/cluster/remote.h"
#include "cli/doctor/own_host.h"
#include "cli/doctor/peer_checks.h"

// What `doctor` and its agents say to each other. An agent starts with a HostReport. It answers the order
// {"listen": PORT} with an Invitation, and {"probe": ProbeOrder} with a ProbeResult.
namespace spindrift::cli::doctor {

struct HostReport {
  std::vector<Finding> findings;
  Facts facts;
  Words addresses;  // of its rails; none if it has only loopback
  std::uint32_t host_hash = 0;
};

// It holds for one probe, or until the next order.
struct Invitation {
  Words addresses;
  std::uint16_t port = 0;
  std::string token;
};

struct ProbeOrder {
  std::string name;
  Invitation invitation;
  Nanos patience_ns = 0;
  unsigned probes = 0;
};

struct ProbeResult {
  std::vector<Finding> findings;
  std::string summary;
  bool connected = false;  // some path answered
  Nanos rtt_ns = 0;        // the median of the best path
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, severity, id, problem, cure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostReport, findings, facts, addresses, host_hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Invitation, addresses, port, token)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeOrder, name, invitation, patience_ns, probes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeResult, findings, summary, connected, rtt_ns)

Words doctor_agent_command(JobSize job);

// Until the starter has gone.
void serve_as_agent(const info::Host& host, const Checks& checks);

// Probes a listener at the first of its addresses that answers.
Result<PeerReport> accept_invitation(const info::Host& host, const Checks& checks,
                                     const Invitation& invitation, const PeerOptions& options);

}  // namespace spindrift::cli::doctor
