#pragma once

#include <string>

#include "sim/input/study.h"

namespace spindrift::cli {

// Fills in the scenario and its cases from a TOML file, or throws sim::InputError.
void read_scenario_file(const std::string& path, sim::StudyRequest& request);

}  // namespace spindrift::cli
