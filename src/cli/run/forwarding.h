#pragma once

#include "cli/run/job.h"
#include "cli/run/launcher.h"

namespace spindrift::cli {

// Makes the launcher hand the selection and every FI_* variable to ranks on other hosts,
// beside whatever the user already has it forward.
void forward_settings(Job& job, const Launcher& launcher);

}  // namespace spindrift::cli
