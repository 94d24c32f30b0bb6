// A CUDA driver with no GPU behind it, and as hard on its caller as the real one may be. Device memory faults
// when the CPU touches it. A copy reads and writes nothing until its stream has been waited for, or has been
// asked some random time later, so streams overtake each other. Misuse aborts.

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "base/random.h"
#include "cuda/application_api.h"

namespace spindrift::cuda {

using Clock = std::chrono::steady_clock;

struct OpaqueContext {};

struct OpaqueStream {
  struct Copy {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
    Clock::time_point due_at;
  };

  void run_next() {
    std::memcpy(waiting.front().to, waiting.front().from, waiting.front().bytes);
    waiting.pop_front();
    ++ended;
  }
  std::uint64_t begun() const { return ended + waiting.size(); }

  std::deque<Copy> waiting;
  std::uint64_t ended = 0;
};

struct OpaqueEvent {
  Stream stream = nullptr;
  std::uint64_t copies = 0;
};

namespace {

struct Block {
  std::size_t bytes = 0;
  std::byte* backing = nullptr;  // of device memory; pinned memory is its own
  unsigned type = 0;
};

// Addresses are handed out back to back, as by the real driver, and never again.
struct Gpu {
  std::mutex mutex;
  OpaqueContext context;
  Pointer first =
      pointer_to(mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  Pointer next = first;
  std::map<Pointer, Block> blocks;
  std::set<Stream> streams;
  Random random{1};

  static constexpr std::size_t kAddresses = std::size_t{1} << 37;
};

Gpu& gpu = *new Gpu;
thread_local int contexts = 0;
thread_local unsigned capture_mode = 0;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "CUDA stand-in: %s\n", rule);
  std::abort();
}

const std::pair<const Pointer, Block>* block_at(Pointer pointer) {
  const auto after = gpu.blocks.upper_bound(pointer);
  if (after == gpu.blocks.begin()) return nullptr;
  const auto& found = *std::prev(after);
  return pointer - found.first < found.second.bytes ? &found : nullptr;
}

// Null when it is not within one allocation, nor ordinary memory.
std::byte* reach(Pointer pointer, std::size_t bytes) {
  const auto* found = block_at(pointer);
  if (found == nullptr)
    return pointer - gpu.first < Gpu::kAddresses ? nullptr : reinterpret_cast<std::byte*>(pointer);
  const std::size_t offset = pointer - found->first;
  return bytes <= found->second.bytes - offset ? found->second.backing + offset : nullptr;
}

Status remove_block(Pointer pointer, unsigned type) {
  const auto found = gpu.blocks.find(pointer);
  if (found == gpu.blocks.end() || found->second.type != type) return kInvalidValue;
  const Block block = found->second;
  const auto inside = [&](const std::byte* end) {
    return end >= block.backing && end < block.backing + block.bytes;
  };
  for (Stream stream : gpu.streams) {
    for (const OpaqueStream::Copy& copy : stream->waiting)
      require(!inside(copy.to) && !inside(copy.from), "memory was freed while a copy was under way");
  }
  if (type == kDeviceMemory) munmap(block.backing, block.bytes);
  gpu.blocks.erase(found);
  return kSuccess;
}

template <typename Call>
Status in_context(const Call& call) {
  const std::lock_guard lock(gpu.mutex);
  return contexts == 0 ? kInvalidContext : call();
}

Status copy_now(Pointer to, Pointer from, std::size_t bytes) {
  return in_context([&] {
    if (reach(to, bytes) == nullptr || reach(from, bytes) == nullptr) return kInvalidValue;
    std::memcpy(reach(to, bytes), reach(from, bytes), bytes);
    return kSuccess;
  });
}

}  // namespace

// Each definition has to fit these.
#define DECLARE(ours, theirs, parameters) \
  extern "C" __attribute__((visibility("default"))) Status theirs parameters;
SPINDRIFT_CUDA_CALLS(DECLARE)
SPINDRIFT_CUDA_APPLICATION_CALLS(DECLARE)

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status cuInit(unsigned /*flags*/) { return kSuccess; }

Status cuGetErrorString(Status status, const char** text) {
  *text = status == kInvalidValue ? "invalid argument" : "invalid device context";
  return kSuccess;
}

Status cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? kSuccess : kInvalidValue;
}

Status cuDevicePrimaryCtxRetain(Context* context, int /*device*/) {
  *context = &gpu.context;
  return kSuccess;
}

Status cuDevicePrimaryCtxRelease_v2(int /*device*/) { return kSuccess; }

Status cuCtxSetCurrent(Context context) {
  contexts = context == &gpu.context ? 1 : 0;
  return kSuccess;
}

Status cuCtxPushCurrent_v2(Context context) {
  if (context != &gpu.context) return kInvalidContext;
  ++contexts;
  return kSuccess;
}

Status cuCtxPopCurrent_v2(Context* context) {
  require(contexts-- > 0, "a context was popped that was not pushed");
  *context = &gpu.context;
  return kSuccess;
}

Status cuThreadExchangeStreamCaptureMode(unsigned* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

Status cuMemAlloc_v2(Pointer* pointer, std::size_t bytes) {
  return in_context([&] {
    void* backing = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (backing == MAP_FAILED) return kInvalidValue;
    madvise(backing, bytes, MADV_HUGEPAGE);
    *pointer = std::exchange(gpu.next, gpu.next + (bytes + 511) / 512 * 512);
    gpu.blocks[*pointer] = {bytes, static_cast<std::byte*>(backing), kDeviceMemory};
    return kSuccess;
  });
}

Status cuMemFree_v2(Pointer pointer) {
  return in_context([&] { return remove_block(pointer, kDeviceMemory); });
}

Status cuMemHostRegister_v2(void* memory, std::size_t bytes, unsigned /*flags*/) {
  return in_context([&] {
    gpu.blocks[pointer_to(memory)] = {bytes, static_cast<std::byte*>(memory), kHostMemory};
    return kSuccess;
  });
}

Status cuMemHostUnregister(void* memory) {
  return in_context([&] { return remove_block(pointer_to(memory), kHostMemory); });
}

Status cuMemcpyHtoD_v2(Pointer to, const void* from, std::size_t bytes) {
  return copy_now(to, pointer_to(from), bytes);
}
Status cuMemcpyDtoH_v2(void* to, Pointer from, std::size_t bytes) {
  return copy_now(pointer_to(to), from, bytes);
}

Status cuPointerGetAttributes(unsigned count, unsigned* attributes, void** values, Pointer pointer) {
  const std::lock_guard lock(gpu.mutex);
  const auto* found = block_at(pointer);
  for (unsigned index = 0; index < count; ++index) {
    if (attributes[index] == kMemoryTypeAttribute) {
      *static_cast<unsigned*>(values[index]) = found != nullptr ? found->second.type : 0;
    } else if (attributes[index] == kManagedAttribute) {
      *static_cast<unsigned*>(values[index]) = 0;
    } else if (attributes[index] == kContextAttribute) {
      *static_cast<Context*>(values[index]) = found != nullptr ? &gpu.context : nullptr;
    } else {
      require(attributes[index] == kOrdinalAttribute, "this attribute is not modelled");
      *static_cast<int*>(values[index]) = 0;
    }
  }
  return kSuccess;
}

Status cuPointerSetAttribute(const void* /*value*/, unsigned attribute, Pointer pointer) {
  const std::lock_guard lock(gpu.mutex);
  return attribute == kSyncMemopsAttribute && block_at(pointer) != nullptr ? kSuccess : kInvalidValue;
}

Status cuStreamCreate(Stream* stream, unsigned flags) {
  require(flags == kNonBlockingStream, "this stream would wait for the application's kernels");
  return in_context([&] {
    gpu.streams.insert(*stream = new OpaqueStream);
    return kSuccess;
  });
}

Status cuStreamDestroy_v2(Stream stream) {
  return in_context([&] {
    require(stream->waiting.empty(), "a stream was destroyed while a copy was under way");
    gpu.streams.erase(stream);
    delete stream;
    return kSuccess;
  });
}

Status cuMemcpyAsync(Pointer to, Pointer from, std::size_t bytes, Stream stream) {
  return in_context([&] {
    if (reach(to, bytes) == nullptr || reach(from, bytes) == nullptr) return kInvalidValue;
    const std::chrono::microseconds delay(gpu.random.below(gpu.random.chance(0.01) ? 2000 : 100));
    stream->waiting.push_back({reach(to, bytes), reach(from, bytes), bytes, Clock::now() + delay});
    // The real one stages ordinary memory, and is done with it when the call returns.
    while ((block_at(to) == nullptr || block_at(from) == nullptr) && !stream->waiting.empty())
      stream->run_next();
    return kSuccess;
  });
}

Status cuEventCreate(Event* event, unsigned /*flags*/) {
  *event = new OpaqueEvent;
  return kSuccess;
}

Status cuEventDestroy_v2(Event event) {
  delete event;
  return kSuccess;
}

Status cuEventRecord(Event event, Stream stream) {
  return in_context([&] {
    *event = {stream, stream->begun()};
    return kSuccess;
  });
}

Status cuEventQuery(Event event) {
  require(capture_mode == kRelaxedCapture, "this call would break another thread's capture of a graph");
  return in_context([&] {
    OpaqueStream& stream = *event->stream;
    while (stream.ended < event->copies && stream.waiting.front().due_at <= Clock::now()) stream.run_next();
    return stream.ended < event->copies ? kNotReady : kSuccess;
  });
}

Status cuEventSynchronize(Event event) {
  require(capture_mode == kRelaxedCapture, "this call would break another thread's capture of a graph");
  return in_context([&] {
    while (event->stream->ended < event->copies) event->stream->run_next();
    return kSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace spindrift::cuda
