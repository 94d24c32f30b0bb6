// It compiles if our declarations of the driver, which the stand-in defines too, agree with cuda.h.

#include <cuda.h>

#include <string_view>
#include <type_traits>

#include "cuda/application_api.h"

namespace spindrift::cuda {
namespace {

// Our type for each of theirs.
template <typename Theirs>
struct Ours : std::type_identity<Theirs> {};
template <typename Theirs>
  requires std::is_enum_v<Theirs>
struct Ours<Theirs> : std::underlying_type<Theirs> {};
template <typename Theirs>
struct Ours<Theirs*> : std::type_identity<typename Ours<Theirs>::type*> {};
template <>
struct Ours<CUctx_st> : std::type_identity<OpaqueContext> {};
template <>
struct Ours<CUstream_st> : std::type_identity<OpaqueStream> {};
template <>
struct Ours<CUevent_st> : std::type_identity<OpaqueEvent> {};
template <typename Return, typename... Args>
struct Ours<Return(Args...)> : std::type_identity<typename Ours<Return>::type(typename Ours<Args>::type...)> {
};

// cuda.h turns a name that has a newer version into that of the newer.
#define EXPANDED(name) #name
#define CHECK(ours, theirs, parameters)                                             \
  static_assert(std::is_same_v<Ours<decltype(::theirs)>::type, Status parameters>); \
  static_assert(std::string_view(EXPANDED(theirs)) == #theirs);
SPINDRIFT_CUDA_CALLS(CHECK)
SPINDRIFT_CUDA_APPLICATION_CALLS(CHECK)

static_assert(kSuccess == CUDA_SUCCESS && kNotReady == CUDA_ERROR_NOT_READY &&
              kInvalidValue == CUDA_ERROR_INVALID_VALUE && kInvalidContext == CUDA_ERROR_INVALID_CONTEXT);
static_assert(kContextAttribute == CU_POINTER_ATTRIBUTE_CONTEXT &&
              kMemoryTypeAttribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE &&
              kSyncMemopsAttribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS &&
              kManagedAttribute == CU_POINTER_ATTRIBUTE_IS_MANAGED &&
              kOrdinalAttribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kHostMemory == CU_MEMORYTYPE_HOST && kDeviceMemory == CU_MEMORYTYPE_DEVICE);
static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING && kUntimedEvent == CU_EVENT_DISABLE_TIMING &&
              kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);

}  // namespace
}  // namespace spindrift::cuda
