#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace spindrift {

// How far `to` is ahead of `from`, for counters that wrap. Negative when it is behind.
constexpr std::int32_t serial_distance(std::uint32_t from, std::uint32_t to) {
  return static_cast<std::int32_t>(to - from);
}

// The nearest value that an unsigned field can hold.
template <typename Field, typename Number>
constexpr Field saturated(Number number) {
  return static_cast<Field>(std::clamp<Number>(number, 0, std::numeric_limits<Field>::max()));
}

}  // namespace spindrift
