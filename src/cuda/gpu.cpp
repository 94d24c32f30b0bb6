#include "cuda/gpu.h"

#include <fmt/format.h>
#include <sys/mman.h>

namespace spindrift::cuda {

Result<Allocation> Allocation::at(const Driver& driver, const void* address) {
  Allocation found;
  std::array attributes = {kMemoryTypeAttribute, kContextAttribute, kOrdinalAttribute, kManagedAttribute};
  std::array<void*, attributes.size()> values = {&found.memory_type, &found.context, &found.ordinal,
                                                 &found.managed};
  const Status status =
      driver.get_attributes(attributes.size(), attributes.data(), values.data(), pointer_to(address));
  if (status != kSuccess)
    return fail(fmt::format("CUDA cannot describe {}: {}", address, driver.describe(status)));
  return found;
}

// The caller may be our progress thread, or the application's with another context. And unless the mode is
// relaxed, our calls would break the capture of a graph on any other thread.
template <typename Call>
Status Gpu::in_context(const Call& call) const {
  if (const Status status = driver_.push_context(context_); status != kSuccess) return status;
  unsigned mode = kRelaxedCapture;
  driver_.exchange_capture_mode(&mode);
  const Status status = call();
  driver_.exchange_capture_mode(&mode);
  Context ours = nullptr;
  driver_.pop_context(&ours);
  return status;
}

// The buffers are our own memory, not the driver's, so that a rank on this host can read them in one copy.
Result<std::unique_ptr<Gpu>> Gpu::open(const Driver& driver, const Allocation& allocation,
                                       const staging::StageSizes& sizes, Notice notice) {
  std::unique_ptr<Gpu> gpu(new Gpu(driver, allocation, notice));
  const std::size_t bytes = sizes.pinned_bytes();
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes, MADV_HUGEPAGE);
  madvise(memory, bytes, MADV_DONTFORK);  // copy-on-write would part our pages from the GPU's
  gpu->pinned_ = {static_cast<std::byte*>(memory), bytes};
  if (const Status status = gpu->set_up(sizes.marks()); status != kSuccess) {
    return fail(fmt::format("cannot set up {} MiB of pinned memory for GPU {}: {}", bytes / kMiB,
                            allocation.ordinal, driver.describe(status)));
  }
  return gpu;
}

Status Gpu::set_up(std::size_t marks) {
  if (context_ == nullptr) {
    int device = 0;
    Status status = driver_.get_device(&device, ordinal_);
    if (status == kSuccess) status = driver_.retain_primary_context(&context_, device);
    if (status != kSuccess) return status;
    retained_device_ = device;
  }
  events_.resize(marks);
  return in_context([&] {
    Status status = driver_.pin(pinned_.data(), pinned_.size(), 0);
    for (Stream& made : streams_) {
      if (status == kSuccess) status = driver_.create_stream(&made, kNonBlockingStream);
    }
    for (Event& made : events_) {
      if (status == kSuccess) status = driver_.create_event(&made, kUntimedEvent);
    }
    return status;
  });
}

Gpu::~Gpu() {
  if (alive()) {
    in_context([&] {
      for (Event event : events_) {
        if (event != nullptr) driver_.destroy_event(event);
      }
      for (Stream made : streams_) {
        if (made != nullptr) driver_.destroy_stream(made);
      }
      return driver_.unpin(pinned_.data());
    });
  }
  if (retained_device_) driver_.release_primary_context(*retained_device_);
  if (!pinned_.empty()) munmap(pinned_.data(), pinned_.size());
}

bool Gpu::alive() const {
  const Result<Allocation> buffers = Allocation::at(driver_, pinned_.data());
  return buffers && buffers->memory_type == kHostMemory;
}

void Gpu::copy(Direction direction, std::byte* to, const std::byte* from, std::size_t bytes) {
  if (failed_) return;
  check(in_context([&] { return driver_.copy(pointer_to(to), pointer_to(from), bytes, stream(direction)); }));
}

void Gpu::set_mark(Direction direction, Mark mark) {
  check(in_context([&] { return driver_.record_event(events_[mark], stream(direction)); }));
}

bool Gpu::passed(Mark mark) {
  const Status status = in_context([&] { return driver_.query_event(events_[mark]); });
  if (status == kNotReady) return false;
  check(status);
  return true;
}

void Gpu::wait_for(Mark mark) {
  check(in_context([&] { return driver_.wait_for_event(events_[mark]); }));
}

void Gpu::check(Status status) {
  if (status == kSuccess || std::exchange(failed_, true)) return;
  notice_(fmt::format("a copy to or from GPU {} has failed, and so will every transfer of its memory: {}",
                      ordinal_, driver_.describe(status)));
}

}  // namespace spindrift::cuda
