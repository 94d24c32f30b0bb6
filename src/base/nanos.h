#pragma once

#include <cstdint>
#include <limits>

namespace spindrift {

// A duration, or an instant on a monotonic clock that the caller owns: real or virtual.
using Nanos = std::int64_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000 * kMicrosecond;
inline constexpr Nanos kSecond = 1'000 * kMillisecond;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

}  // namespace spindrift
