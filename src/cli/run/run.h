#pragma once

#include "base/result.h"
#include "cli/system/text.h"

namespace spindrift::cli {

struct RunOptions {
  Words command;
  bool stats = false;
  bool dry_run = false;
  bool skip_checks = false;
};

// Runs a job over Spindrift and yields its wait status.
// Fails when the job could not use Spindrift, or ended well without it.
Result<int> run_job(const RunOptions& options);

}  // namespace spindrift::cli
