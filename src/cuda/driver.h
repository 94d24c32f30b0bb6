#pragma once

// What we use of the CUDA driver's API, so that building needs no CUDA. tests/cuda/declarations_check.cpp
// holds it against cuda.h.

#include <cstddef>
#include <string>

#include "base/result.h"

namespace spindrift::cuda {

using Status = unsigned;
using Pointer = unsigned long long;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

inline constexpr Status kSuccess = 0;
inline constexpr Status kNotReady = 600;
inline constexpr unsigned kContextAttribute = 1;
inline constexpr unsigned kMemoryTypeAttribute = 2;
inline constexpr unsigned kSyncMemopsAttribute = 6;
inline constexpr unsigned kManagedAttribute = 8;
inline constexpr unsigned kOrdinalAttribute = 9;
inline constexpr unsigned kHostMemory = 1;
inline constexpr unsigned kDeviceMemory = 2;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr unsigned kRelaxedCapture = 2;

// Our name, the driver's, and the parameters. All return a Status.
#define SPINDRIFT_CUDA_CALLS(CALL)                                                     \
  CALL(error_text, cuGetErrorString, (Status, const char**))                           \
  CALL(get_device, cuDeviceGet, (int*, int))                                           \
  CALL(retain_primary_context, cuDevicePrimaryCtxRetain, (Context*, int))              \
  CALL(release_primary_context, cuDevicePrimaryCtxRelease_v2, (int))                   \
  CALL(push_context, cuCtxPushCurrent_v2, (Context))                                   \
  CALL(pop_context, cuCtxPopCurrent_v2, (Context*))                                    \
  CALL(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (unsigned*))          \
  CALL(get_attributes, cuPointerGetAttributes, (unsigned, unsigned*, void**, Pointer)) \
  CALL(set_attribute, cuPointerSetAttribute, (const void*, unsigned, Pointer))         \
  CALL(pin, cuMemHostRegister_v2, (void*, std::size_t, unsigned))                      \
  CALL(unpin, cuMemHostUnregister, (void*))                                            \
  CALL(create_stream, cuStreamCreate, (Stream*, unsigned))                             \
  CALL(destroy_stream, cuStreamDestroy_v2, (Stream))                                   \
  CALL(copy, cuMemcpyAsync, (Pointer, Pointer, std::size_t, Stream))                   \
  CALL(create_event, cuEventCreate, (Event*, unsigned))                                \
  CALL(destroy_event, cuEventDestroy_v2, (Event))                                      \
  CALL(record_event, cuEventRecord, (Event, Stream))                                   \
  CALL(query_event, cuEventQuery, (Event))                                             \
  CALL(wait_for_event, cuEventSynchronize, (Event))

struct Driver {
  // Once in a process. It does not initialise CUDA, which would slow down a job that has no use for a GPU,
  // and keep it from choosing its GPUs or forking later.
  static Result<const Driver*> load();

  std::string describe(Status status) const;

  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SPINDRIFT_CUDA_MEMBER(ours, theirs, parameters) Status(*ours) parameters = nullptr;
  SPINDRIFT_CUDA_CALLS(SPINDRIFT_CUDA_MEMBER)
#undef SPINDRIFT_CUDA_MEMBER
};

inline Pointer pointer_to(const void* address) { return reinterpret_cast<Pointer>(address); }

}  // namespace spindrift::cuda
