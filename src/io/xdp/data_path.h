#pragma once

#include "io/bypass.h"

namespace spindrift::io::xdp {

Result<std::unique_ptr<Bypass>> open_data_path(const Bypass::Options& options);

}  // namespace spindrift::io::xdp
