#pragma once

#include <CLI/App.hpp>
#include <string>

namespace spindrift::cli {

// After a parse that failed: "did you mean ...?" for a misspelt command or flag, or else nothing.
std::string suggest_correction(const CLI::App& app);

}  // namespace spindrift::cli
