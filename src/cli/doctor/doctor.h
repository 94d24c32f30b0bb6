#pragma once

#include <string>

#include "base/result.h"
#include "cli/cluster/hosts.h"
#include "cli/doctor/local_checks.h"

namespace spindrift::cli::doctor {

// A zero stands for a default that depends on the rest.
struct Options {
  std::string peer;
  HostOptions cluster;
  bool all_pairs = false;
  bool listen = false;
  bool is_agent = false;
  unsigned port = 0;
  unsigned wait_seconds = 0;
  unsigned probes = 50;
  bool list_paths = false;
  JobSize job;
  bool json = false;
};

// Yields the exit status.
Result<int> examine(const Options& options);

}  // namespace spindrift::cli::doctor
