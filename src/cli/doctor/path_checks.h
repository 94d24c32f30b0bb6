#pragma once

#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/rail_probe.h"

namespace spindrift::cli::doctor {

// For a rail on which at least one path answers.
Check check_paths(const RailReport& rail);

// "12.3 us" or "4.56 ms".
std::string format_delay(Nanos delay_ns);

}  // namespace spindrift::cli::doctor
