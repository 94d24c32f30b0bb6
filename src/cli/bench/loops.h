#pragma once

#include "cli/bench/fabric_endpoint.h"

namespace spindrift::cli::bench {

// The two halves of a run. Its first round is one more than was asked for, and is not timed. Whichever half
// was given bytes checks the last of them afterwards.
RunTiming initiate(FabricEndpoint& endpoint, const RunSpec& run);
void respond(FabricEndpoint& endpoint, const RunSpec& run);

}  // namespace spindrift::cli::bench
