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
};

// Compares the listener's host with ours, and probes each of its rails from the nearest of ours.
PeerReport examine_peer(const EndpointSockets& endpoint, Contact& contact, const Introduction& ours,
                        const PeerOptions& options);

}  // namespace spindrift::cli::doctor
