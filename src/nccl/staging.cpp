#include "nccl/staging.h"

#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace spindrift::nccl {
namespace {

constexpr std::size_t kLineBytes = 128;
constexpr std::size_t kRcclLineBytes = 64;

void copy_word(std::byte* to, const std::byte* from, bool is_flag) {
  std::uint64_t word = 0;
  std::memcpy(&word, from, sizeof word);
  if (is_flag) {
    __atomic_store_n(reinterpret_cast<std::uint64_t*>(to), word, __ATOMIC_RELEASE);
  } else {
    __atomic_store_n(reinterpret_cast<std::uint64_t*>(to), word, __ATOMIC_RELAXED);
  }
}

}  // namespace

void copy_flags_last(std::byte* to, ByteView from) {
  const auto address = reinterpret_cast<std::uintptr_t>(to);
  std::size_t done = 0;
#if defined(__SSE2__)
  // x86 makes stores visible in their order, and volatile keeps the compiler to it.
  for (; address % 16 == 0 && done + kLineBytes <= from.size(); done += kLineBytes) {
#pragma GCC unroll 7
    for (std::size_t at = done; at < done + kLineBytes - 16; at += 16) {
      *reinterpret_cast<volatile __m128i*>(to + at) =
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at]));
    }
    copy_word(to + done + kLineBytes - 16, &from[done + kLineBytes - 16], true);
    copy_word(to + done + kLineBytes - 8, &from[done + kLineBytes - 8], true);
  }
#endif
  for (; address % 8 == 0 && done + 8 <= from.size(); done += 8)
    copy_word(to + done, &from[done], (done + 8) % kRcclLineBytes == 0);
  if (done < from.size()) std::memcpy(to + done, &from[done], from.size() - done);  // no flag lies askew
}

}  // namespace spindrift::nccl
