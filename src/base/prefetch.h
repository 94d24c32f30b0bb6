#pragma once

#include <cstddef>

#include "base/bytes.h"

namespace spindrift {

inline constexpr std::size_t kCacheLineBytes = 64;

// A shorter copy ends before the processor has begun to fetch ahead by itself.
inline constexpr std::size_t kShortCopyBytes = 4 * kKiB;

// Only a hint: the memory need not exist.
inline void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLineBytes) {
    __builtin_prefetch(static_cast<const std::byte*>(start) + at);
    asm volatile("");  // or GCC takes a caller that does nothing else for one without effect, and drops it
  }
}

}  // namespace spindrift
