#pragma once

#include <vector>

#include "sim/input/study.h"
#include "sim/summary.h"

namespace spindrift::cli {

// One point of a study, with what came of it.
struct SimRun {
  std::size_t point = 0;
  sim::Scenario scenario;
  sim::Outcome outcome;
  sim::Summary summary;
};

// Runs them on up to `threads` threads, or on every core that we may use when that is zero.
void simulate_all(std::vector<SimRun>& runs, unsigned threads, bool keep_flows);

}  // namespace spindrift::cli
