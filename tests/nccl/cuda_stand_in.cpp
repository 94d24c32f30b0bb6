// Enough of CUDA's runtime, its driver and NVML for the host side of NCCL 2.14 to run: one GPU whose memory
// is the host's, and whose kernels do nothing.

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;
int any_object;

template <typename Value>
int give(Value* to, Value value) {
  *to = value;
  return kSuccess;
}

int give_object(void** to) { return give<void*>(to, &any_object); }

int allocate(void** memory, std::size_t bytes) { return posix_memalign(memory, 4096, bytes); }

int release(void* memory) {
  std::free(memory);
  return kSuccess;
}

int copy(void* to, const void* from, std::size_t bytes) {
  std::memmove(to, from, bytes);
  return kSuccess;
}

}  // namespace

// A C function need not declare the last arguments that it ignores.
#define RETURNS(status, name) \
  int name() { return status; }

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

RETURNS(kSuccess, __cudaPopCallConfiguration)
RETURNS(kSuccess, __cudaRegisterFatBinary)
RETURNS(kSuccess, __cudaRegisterFatBinaryEnd)
RETURNS(kSuccess, __cudaRegisterFunction)
RETURNS(kSuccess, __cudaRegisterVar)
RETURNS(kSuccess, __cudaUnregisterFatBinary)
RETURNS(kSuccess, cudaDeviceSetLimit)
RETURNS(kSuccess, cudaEventDestroy)
RETURNS(kSuccess, cudaEventQuery)
RETURNS(kSuccess, cudaEventRecord)
RETURNS(kSuccess, cudaFuncGetAttributes)
RETURNS(kSuccess, cudaFuncSetAttribute)
RETURNS(kSuccess, cudaGetLastError)
RETURNS(kSuccess, cudaHostRegister)
RETURNS(kSuccess, cudaHostUnregister)
RETURNS(kSuccess, cudaLaunchKernel)
RETURNS(kSuccess, cudaSetDevice)
RETURNS(kSuccess, cudaStreamDestroy)
RETURNS(kSuccess, cudaStreamSynchronize)
RETURNS(kSuccess, cudaStreamWaitEvent)
RETURNS(kSuccess, cudaThreadExchangeStreamCaptureMode)
RETURNS(kNotSupported, cudaDeviceCanAccessPeer)
RETURNS(kNotSupported, cudaDeviceEnablePeerAccess)
RETURNS(kNotSupported, cudaDeviceGetByPCIBusId)
RETURNS(kNotSupported, cudaGetDeviceProperties)
RETURNS(kNotSupported, cudaIpcCloseMemHandle)
RETURNS(kNotSupported, cudaIpcGetMemHandle)
RETURNS(kNotSupported, cudaIpcOpenMemHandle)
RETURNS(kNotSupported, cudaPointerGetAttributes)

const char* cudaGetErrorString() { return "the stand-in for CUDA lacks this call"; }
int cudaGetDevice(int* device) { return give(device, 0); }
int cudaGetDeviceCount(int* count) { return give(count, 1); }
int cudaEventCreate(void** event) { return give_object(event); }
int cudaEventCreateWithFlags(void** event) { return give_object(event); }
int cudaStreamCreateWithFlags(void** stream) { return give_object(stream); }
int cudaMalloc(void** memory, std::size_t bytes) { return allocate(memory, bytes); }
int cudaHostAlloc(void** memory, std::size_t bytes) { return allocate(memory, bytes); }
int cudaFree(void* memory) { return release(memory); }
int cudaFreeHost(void* memory) { return release(memory); }
int cudaHostGetDevicePointer(void** on_device, void* on_host) { return give(on_device, on_host); }
int cudaMemcpy(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
int cudaMemcpyAsync(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }

int cudaMemsetAsync(void* memory, int value, std::size_t bytes) {
  std::memset(memory, value, bytes);
  return kSuccess;
}

int cudaDeviceGetAttribute(int* value, int attribute) {
  constexpr int kComputeCapabilityMajor = 75;
  return give(value, attribute == kComputeCapabilityMajor ? 8 : 0);
}

int cudaDeviceGetPCIBusId(char* text, int room) {
  std::snprintf(text, room, "fffe:01:00.0");
  return kSuccess;
}

int cudaLaunchHostFunc(void* /*stream*/, void (*function)(void*), void* argument) {
  function(argument);
  return kSuccess;
}

RETURNS(kSuccess, nvmlInit_v2)
RETURNS(kNotSupported, nvmlDeviceGetNvLinkCapability)
int nvmlDeviceGetCount_v2(int* count) { return give(count, 1); }
int nvmlDeviceGetHandleByIndex(unsigned /*index*/, void** device) { return give_object(device); }
int nvmlDeviceGetHandleByPciBusId(const char* /*id*/, void** device) { return give_object(device); }
int nvmlDeviceGetP2PStatus(void* /*from*/, void* /*to*/, int /*kind*/, int* status) {
  return give(status, 0);
}
int nvmlDeviceGetCudaComputeCapability(void* /*device*/, int* major, int* minor) {
  return give(major, 8) | give(minor, 0);
}

// For examples/nccl/real-nccl.
RETURNS(kSuccess, cuInit)
RETURNS(kSuccess, cuCtxSetCurrent)
RETURNS(kSuccess, cuCtxSynchronize)
RETURNS(kSuccess, cuStreamQuery)
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device) { return give(device, 0); }
int cuDevicePrimaryCtxRetain(void** context) { return give_object(context); }
int cuStreamCreate(void** stream) { return give_object(stream); }
int cuMemAlloc_v2(void** memory, std::size_t bytes) { return allocate(memory, bytes); }
int cuMemcpyHtoD_v2(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoH_v2(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
