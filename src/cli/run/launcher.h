#pragma once

#include <cstddef>
#include <string>

#include "cli/run/job.h"

namespace spindrift::cli {

enum class LauncherKind {
  kUnknown,  // a script or a plain program, which may start any launcher
  kOpenMpi4,
  kOpenMpi5,
  kHydra,  // of MPICH and Intel MPI
  kSlurm,
};

struct Launcher {
  LauncherKind kind = LauncherKind::kUnknown;
  std::size_t word = 0;  // its place in the command, which may start with `timeout` or the like
  std::string env_list;  // Open MPI's mca_base_env_list, as its configuration files set it
  std::string obstacle;  // why its MPI cannot use Spindrift; empty when it can, or when nobody can tell
  bool loads_our_btl = false;
};

// Finds the launcher in the job's command, and asks it and the tools beside it what it is.
Launcher identify_launcher(const Job& job);

}  // namespace spindrift::cli
