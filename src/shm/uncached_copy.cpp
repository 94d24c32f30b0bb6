#include "shm/uncached_copy.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "shm/layout.h"

namespace spindrift::shm {

#if defined(__SSE2__)

namespace {

// Whole lines of the destination go to `store`, in rising order, and the ragged ends to memcpy.
template <typename Store>
void copy_lines(std::byte* destination, const std::byte* source, std::size_t bytes, Store store) {
  std::size_t at = std::min(-reinterpret_cast<std::uintptr_t>(destination) % kLineBytes, bytes);
  std::memcpy(destination, source, at);
  for (; bytes - at >= kLineBytes; at += kLineBytes) {
    auto* to = reinterpret_cast<__m128i*>(destination + at);
    const auto* from = reinterpret_cast<const __m128i*>(source + at);
    for (std::size_t part = 0; part < kLineBytes / sizeof(__m128i); ++part)
      store(to + part, _mm_loadu_si128(from + part));
    std::atomic_signal_fence(std::memory_order_seq_cst);  // or the compiler makes a memcpy of the loop
  }
  std::memcpy(destination + at, source + at, bytes - at);
}

}  // namespace

void write_uncached(std::byte* destination, ByteView source) {
  copy_lines(destination, source.data(), source.size(),
             [](__m128i* to, __m128i value) { _mm_stream_si128(to, value); });
  _mm_sfence();
}

// On AMD's Zen 4, glibc's memcpy reads such bytes at half this loop's speed.
void read_uncached(ByteSpan destination, const std::byte* source) {
  copy_lines(destination.data(), source, destination.size(),
             [](__m128i* to, __m128i value) { _mm_store_si128(to, value); });
}

#else

void write_uncached(std::byte* destination, ByteView source) {
  std::memcpy(destination, source.data(), source.size());
}

void read_uncached(ByteSpan destination, const std::byte* source) {
  std::memcpy(destination.data(), source, destination.size());
}

#endif

}  // namespace spindrift::shm
