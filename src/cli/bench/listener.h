#pragma once

#include "base/file_descriptor.h"
#include "cli/bench/plan.h"

namespace spindrift::cli::bench {

// Prints the token, and the command for the other host.
void listen_for_one_run(const Plan& plan, const std::string& bind_address);

// Serves the run of the first host that greets it with the token. Throws a BenchError unless that run ends in
// time and says so. It gives up when `lifeline` can be read.
void serve_one_run(const FileDescriptor& listener, const Plan& plan, const std::string& token,
                   int lifeline = -1);

}  // namespace spindrift::cli::bench
