#pragma once

#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/rail_probe.h"

namespace spindrift::cli::doctor {

// For a rail on which at least one path answers.
Check check_paths(const RailReport& rail);

// Whether one of its findings blames a router.
bool names_a_router(const Finding& finding);

// By more than the hosts' own jitter would explain.
bool is_far_slower(Nanos rtt_ns, Nanos usual_ns);

// "12.3 us" or "4.56 ms".
std::string format_delay(Nanos delay_ns);

}  // namespace spindrift::cli::doctor
