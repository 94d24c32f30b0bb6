#pragma once

#include <string_view>

#include "cli/top/reading.h"

namespace spindrift::cli::top {

// Nothing unless it is an object of a known format. Fields of other shapes are left out.
std::optional<Snapshot> parse_snapshot(std::string_view json);

// On one line.
std::string to_json(const Readings& readings);
std::string to_prometheus(const Readings& readings);

}  // namespace spindrift::cli::top
