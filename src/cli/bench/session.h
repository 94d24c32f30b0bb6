#pragma once

#include "cli/bench/results.h"

namespace spindrift::cli::bench {

// One provider after another. One that fails keeps its points and its error, and the rest go on. Throws a
// BenchError only if the other host cannot be reached at all. Without a listener, both ends are here.
Results measure_all(const Plan& plan, std::optional<Listening> listener);

}  // namespace spindrift::cli::bench
