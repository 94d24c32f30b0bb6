#pragma once

#include "base/result.h"

namespace spindrift::cli::info {

Result<> print_info(bool as_json);

}  // namespace spindrift::cli::info
