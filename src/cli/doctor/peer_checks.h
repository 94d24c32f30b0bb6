#pragma once

#include <string>
#include <vector>

#include "cli/doctor/check.h"
#include "cli/doctor/rail_probe.h"

namespace spindrift::cli::doctor {

struct PeerReport {
  Checks checks;
  std::vector<RailReport> rails;
};

struct PeerOptions {
  std::string name;  // as the user gave it
  Nanos patience_ns = 0;
  unsigned probes = 0;
  bool is_agent = false;       // so it is known to be up, and to listen
  bool compares_hosts = true;  // a report on several hosts does that for all at once
};

// Compares the listener's host with ours, and probes each of its rails from the nearest of ours.
PeerReport examine_peer(const EndpointSockets& endpoint, Contact& contact, const Introduction& ours,
                        const PeerOptions& options);

}  // namespace spindrift::cli::doctor
