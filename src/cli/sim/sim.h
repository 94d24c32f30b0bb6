#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/result.h"
#include "cli/system/text.h"

namespace spindrift::cli {

struct SimOptions {
  std::string scenario_path;
  std::map<std::string, std::optional<std::string>> settings;  // by key
  std::map<std::string, std::string> measured_hosts;           // likewise, for the stacks in software
  Words sweeps;
  Words faults;
  std::optional<std::size_t> point;
  bool list_points = false;
  unsigned threads = 0;
  bool json = false;
  std::string csv_path;
  std::string report_path;
};

// A run that ends in a deadlock is a result like any other, and no error.
Result<> run_simulations(const SimOptions& options);

}  // namespace spindrift::cli
