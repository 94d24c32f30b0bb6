#pragma once

// The driver's calls that an application makes and the provider does not, as in cuda/driver.h.

#include "cuda/driver.h"

namespace spindrift::cuda {

inline constexpr Status kInvalidValue = 1;
inline constexpr Status kInvalidContext = 201;

#define SPINDRIFT_CUDA_APPLICATION_CALLS(CALL)                       \
  CALL(initialise, cuInit, (unsigned))                               \
  CALL(set_context, cuCtxSetCurrent, (Context))                      \
  CALL(allocate, cuMemAlloc_v2, (Pointer*, std::size_t))             \
  CALL(free, cuMemFree_v2, (Pointer))                                \
  CALL(upload, cuMemcpyHtoD_v2, (Pointer, const void*, std::size_t)) \
  CALL(download, cuMemcpyDtoH_v2, (void*, Pointer, std::size_t))

}  // namespace spindrift::cuda
