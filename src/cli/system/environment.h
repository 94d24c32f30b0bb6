#pragma once

#include <map>
#include <string>

#include "cli/system/text.h"

namespace spindrift::cli {

using Environment = std::map<std::string, std::string>;

// From NAME=VALUE words.
Environment parse_environment(const Words& assignments);
Environment current_environment();
void replace_environment(const Environment& environment);

// Empty when the variable is not set.
std::string value_of(const Environment& environment, const std::string& name);

}  // namespace spindrift::cli
