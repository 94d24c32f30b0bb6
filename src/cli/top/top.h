#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "cli/cluster/hosts.h"

namespace spindrift::cli::top {

struct Options {
  double interval_s = 1;
  std::optional<unsigned> count;  // zero: without end
  bool json = false;
  bool prometheus = false;
  std::string output_path;
  std::string order = "pid";
  std::vector<pid_t> pids;
  HostOptions cluster;
  bool is_agent = false;
};

// Finding no endpoint is no error, but a host that is missing from the last printed reading is one.
Result<> watch_endpoints(const Options& options);

}  // namespace spindrift::cli::top
