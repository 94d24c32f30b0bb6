#pragma once

#include "cli/doctor/rail_probe.h"

namespace spindrift::cli::doctor {

void set_hop_limit(int socket, const Locator& local, int hops);

// Lets a packet of each path expire at each router, as traceroute does, and notes who complains: `routes`,
// and each path's `via`.
void trace_routes(io::PathSockets& sockets, Header header, RailReport& report);

}  // namespace spindrift::cli::doctor
