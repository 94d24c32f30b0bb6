#pragma once

#include <string>

#include "base/result.h"
#include "cli/run/job.h"
#include "cli/run/launcher.h"

// The variables that leave each MPI and OpenSHMEM library no transport but Spindrift.
// All are set whatever the launcher, since a launcher does not tell which library its program uses.
namespace spindrift::cli {

// Yields a note for each of the user's choices that it replaced. The environment always gives way; a command
// line that asks for another transport is an error, unless that transport is EFA.
Result<Words> select_spindrift(Job& job, const Launcher& launcher, const std::string& provider_folder);

bool is_selection_variable(const std::string& name);

// "NAME=VALUE" for each of these variables in which a rank departs from what its job was given.
Words changed_selections(const Environment& given, const Environment& rank);

}  // namespace spindrift::cli
