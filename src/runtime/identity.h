#pragma once

#include <cstdint>

#include "base/address.h"
#include "base/result.h"

namespace spindrift::runtime {

// From the kernel, fit for secrets.
Result<std::uint64_t> random_word();

// Equal for the threads in one network namespace of one running kernel.
std::uint32_t host_hash();

// Fails when an endpoint at `own` cannot exchange anything with one at `peer`.
Result<> check_reach(const Address& own, const Address& peer);

}  // namespace spindrift::runtime
