#pragma once

#include <optional>

#include "base/result.h"
#include "cli/run/job.h"
#include "cli/run/rank_watch.h"

namespace spindrift::cli {

struct Outcome {
  int wait_status = 0;
  std::optional<LocalRank> rank;  // the first that was seen on this machine
  bool was_interrupted = false;   // by a signal to this process
};

// Runs the job to its end, and passes on the signals that this process receives.
// They stay blocked afterwards, so that the caller can clear up.
Result<Outcome> supervise(const Job& job, const Path& job_folder);

// Yields the job's exit status, or dies of the signal that the job died of.
int end_like(int wait_status);

}  // namespace spindrift::cli
