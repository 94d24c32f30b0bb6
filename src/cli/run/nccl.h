#pragma once

#include <string>

#include "base/result.h"
#include "cli/run/job.h"
#include "cli/system/files.h"

namespace spindrift::cli {

// Makes NCCL load the plugin in this folder, and fail where it would fall back to another network.
// A user's own choice of another network is kept. Returns a note for each choice that it keeps or replaces.
Result<Words> select_nccl_plugin(Job& job, const Path& library_folder);

// Whether ranks on other hosts need this variable for the plugin.
bool is_nccl_plugin_variable(const Job& job, const std::string& name);

}  // namespace spindrift::cli
