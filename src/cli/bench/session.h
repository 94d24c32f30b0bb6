#pragma once

#include "cli/bench/results.h"

namespace spindrift::cli::bench {

// One provider after another. One that fails keeps its points and its error, and the rest go on. Throws a
// Failure only if the other host cannot be reached at all.
Results measure_all(const Plan& plan);

}  // namespace spindrift::cli::bench
