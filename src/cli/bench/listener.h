#pragma once

#include "cli/bench/plan.h"

namespace spindrift::cli::bench {

// Serves the run of the first host that greets it. Throws a Failure unless that run ends in time and says so.
void listen_for_one_run(const Plan& plan, const std::string& bind_address);

}  // namespace spindrift::cli::bench
