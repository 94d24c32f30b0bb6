#pragma once

#include <cstdint>

#include "base/result.h"

namespace spindrift::runtime {

// From the kernel, fit for secrets.
Result<std::uint64_t> random_word();

// Equal for the threads in one network namespace of one running kernel.
std::uint32_t host_hash();

}  // namespace spindrift::runtime
