#pragma once

#include <cstddef>

namespace spindrift::wire {

inline constexpr std::size_t kMinPacketBytes = 1200;
inline constexpr std::size_t kMaxPacketBytes = 9216;

}  // namespace spindrift::wire
