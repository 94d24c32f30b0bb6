#pragma once

#include <vector>

#include "sim/input/study.h"
#include "sim/summary.h"

namespace spindrift::cli {

// One point of a study, with what came of it.
struct SimRun : sim::StudyPoint {
  std::size_t point = 0;
  sim::Outcome outcome;
  sim::Summary summary;
};

// Endless flows are meant to meet the time limit.
bool has_finished(const SimRun& run);
inline bool is_sampled(const SimRun& run) {
  return run.outcome.collective && run.outcome.collective->sampled_share < 1;
}

// Runs them on up to `threads` threads, or on every core that we may use when that is zero.
void simulate_all(std::vector<SimRun>& runs, unsigned threads, bool keep_flows);

}  // namespace spindrift::cli
