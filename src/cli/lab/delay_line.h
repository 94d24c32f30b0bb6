#pragma once

#include "base/result.h"
#include "cli/lab/lab.h"

namespace spindrift::cli {

// The number of the netfilter queue, in each spine, that the delay line serves.
inline constexpr int kDelayQueue = 0;

// Starts the process that delays packets, unless it runs already. It holds each packet of a spine's queue
// for as many microseconds as the packet's mark says, and lives in a spine, so that it ends with the lab.
//
// Many kernels lack netem. A netfilter queue keeps the packets in the kernel too, so nothing is copied.
Result<> start_delay_line(const Lab& lab);

}  // namespace spindrift::cli
