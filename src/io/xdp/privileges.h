#pragma once

#include "base/result.h"

namespace spindrift::io::xdp {

// Whether the kernel has AF_XDP, and the calling thread the capabilities for it.
Result<> check_host();

}  // namespace spindrift::io::xdp
