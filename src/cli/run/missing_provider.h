#pragma once

#include "cli/run/job.h"
#include "cli/run/launcher.h"
#include "cli/system/files.h"

namespace spindrift::cli {

// Those of the launcher's hosts, or else of Slurm's allocation, that lack this file. A rank there has nothing
// of ours with which to say so, and asking beforehand would slow the start of every job, so this is for a job
// that has failed.
Words hosts_without(const Path& provider, const Job& job, const Launcher& launcher);

}  // namespace spindrift::cli
