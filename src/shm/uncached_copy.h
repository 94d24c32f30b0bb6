#pragma once

// Copies that go through memory, where the others go from one core's cache to another's. Between cores that
// share no cache, taking a line back from its reader costs several times as much as writing it to memory.

#include <cstddef>

#include "base/bytes.h"

namespace spindrift::shm {

#if defined(__SSE2__)
inline constexpr bool kHasUncachedStores = true;
#else
inline constexpr bool kHasUncachedStores = false;
#endif

// The bytes are visible to other cores before any later store.
void write_uncached(std::byte* destination, ByteView source);

// For bytes that no cache holds.
void read_uncached(ByteSpan destination, const std::byte* source);

}  // namespace spindrift::shm
