#pragma once

#include "base/result.h"
#include "cli/system/environment.h"
#include "cli/system/files.h"
#include "runtime/settings.h"

namespace spindrift::cli {

// The provider that was built or installed with this executable.
Result<Path> find_provider(const Path& executable);

// Loads it in a child process. libfabric itself passes over a provider that does not load, without a word.
Result<> check_provider(const Path& provider);

// Reads the settings as a rank would, and shows any warning.
Result<runtime::Settings> settings_of(const Environment& environment);
Result<> check_settings(const Environment& environment);

}  // namespace spindrift::cli
