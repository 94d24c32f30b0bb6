#pragma once

#include "base/result.h"
#include "cli/lab/lab.h"
#include "cli/system/environment.h"

// Hosts as a distribution ships them, whatever this machine has been tuned to.
namespace spindrift::cli {

// While the lab is being built.
Result<> prepare_stock_hosts(const Lab& lab);

// For a process that has just entered a host, with mounts of its own: the programs that it starts with
// `environment` get stock socket buffers, and read the stock limits in /proc.
Result<> apply_stock_limits(const Lab& lab, Environment& environment);

}  // namespace spindrift::cli
