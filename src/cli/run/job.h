#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "cli/system/environment.h"
#include "cli/system/text.h"

namespace spindrift::cli {

// Tells a rank that `spindrift run` started it. The value is the job's temporary folder.
inline constexpr const char* kRunVariable = "SPINDRIFT_RUN";
// Set when ranks are to leave their counters in that folder, if they can.
inline constexpr const char* kRunStatsVariable = "SPINDRIFT_RUN_STATS";
inline constexpr const char* kStatsVariable = "FI_SPINDRIFT_STATS_DIR";

struct Job {
  Words command;
  Environment environment;
};

// A variable that a command line sets: NAME=VALUE (after -x or env), -genv NAME VALUE, or --mca NAME VALUE,
// which stands for OMPI_MCA_NAME.
struct Assignment {
  std::string name;
  std::string value;
  std::string spelling;  // as the user wrote it
  std::size_t word = 0;  // the one that ends with the value
};

std::vector<Assignment> find_assignments(const Words& command);
void rewrite(Words& command, const Assignment& assignment, const std::string& value);

// In the environment, where an unset one counts as empty, and wherever the command line sets it.
void change_everywhere(Job& job, const std::string& name,
                       const std::function<std::string(const std::string& given)>& change);

// The job's environment, with its command line's assignments on top.
Environment rank_environment(const Job& job);

}  // namespace spindrift::cli
