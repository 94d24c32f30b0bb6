#pragma once

#include <string>

#include "base/result.h"
#include "cli/lab/lab.h"

namespace spindrift::cli {

// Hosts, and each spine's faults and traffic: as tables, or as one JSON object.
Result<std::string> describe_lab(const Lab& lab, bool as_json);

}  // namespace spindrift::cli
