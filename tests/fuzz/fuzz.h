#pragma once

#include <cstdio>
#include <cstdlib>

#include "base/bytes.h"

namespace spindrift::fuzz {

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

}  // namespace spindrift::fuzz

// Names the function, of a ByteView, that libFuzzer calls. The linters read all targets as one file.
#ifdef SPINDRIFT_FUZZ_WITHOUT_ENTRY
#define SPINDRIFT_FUZZ_TARGET(function) \
  static_assert(std::is_invocable_v<decltype(function), spindrift::ByteView>)
#else
#define SPINDRIFT_FUZZ_TARGET(function)                                            \
  extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) { \
    function({data, size});                                                        \
    return 0;                                                                      \
  }                                                                                \
  static_assert(true)
#endif
