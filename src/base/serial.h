#pragma once

#include <cstdint>

namespace spindrift {

// How far `to` is ahead of `from`, for counters that wrap. Negative when it is behind.
constexpr std::int32_t serial_distance(std::uint32_t from, std::uint32_t to) {
  return static_cast<std::int32_t>(to - from);
}

}  // namespace spindrift
