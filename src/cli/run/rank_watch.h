#pragma once

#include <sys/types.h>

#include <optional>

#include "cli/system/environment.h"
#include "cli/system/files.h"

namespace spindrift::cli {

// A process of the job on this machine that has an MPI or OpenSHMEM library loaded. If it ran over Spindrift,
// its mark must turn up here, which cannot be said of ranks on other hosts.
struct LocalRank {
  pid_t pid = 0;
  Environment environment;  // as it started
};

// Looks among this process's descendants, but not at those that cannot write to the job's folder.
std::optional<LocalRank> find_local_rank(const Path& job_folder);

}  // namespace spindrift::cli
