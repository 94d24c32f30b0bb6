#pragma once

#include "base/result.h"
#include "cli/bench/plan.h"

namespace spindrift::cli::bench {

// The exit status: 1 if any provider failed, after the results of the others.
Result<int> run_benchmark(const Options& options);

// As the simulator's settings write them.
struct HostCostSettings {
  std::string alpha;
  std::string beta;
};

// The fit for messages in a file of `--json`. Without a provider: the only one there, or else Spindrift.
Result<HostCostSettings> read_host_costs(const std::string& path, const std::string& provider);

}  // namespace spindrift::cli::bench
