#pragma once

#include "cli/bench/port.h"

namespace spindrift::cli::bench {

// The two halves of a run. Its first round is one more than was asked for, and is not timed. Whichever half
// was given bytes checks the last of them afterwards.
Timing initiate(Port& port, const Run& run);
void respond(Port& port, const Run& run);

}  // namespace spindrift::cli::bench
