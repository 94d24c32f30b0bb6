#include "cuda/stages.h"

#include <fmt/format.h>

namespace spindrift::cuda {

Result<staging::Stage*> Stages::prepare(const Driver& driver, std::span<const iovec> iovs) {
  staging::Stage* common = nullptr;
  for (const iovec& iov : iovs) {
    if (iov.iov_len == 0) continue;
    const Result<Allocation> allocation = Allocation::at(driver, iov.iov_base);
    if (!allocation) return tl::unexpected(allocation.error());
    if (allocation->memory_type == 0) return fail(fmt::format("{} is not CUDA's memory", iov.iov_base));
    if (allocation->memory_type == kHostMemory) continue;
    // A copy from beyond the allocation would fail the stage for all regions.
    const void* last = static_cast<const std::byte*>(iov.iov_base) + (iov.iov_len - 1);
    if (const Result<Allocation> end = Allocation::at(driver, last);
        !end || end->memory_type != kDeviceMemory)
      return fail(fmt::format("{} bytes from {} reach beyond CUDA's memory", iov.iov_len, iov.iov_base));
    // Without this, cudaMemcpy and cudaMemset may return before the GPU has the bytes that we are about to
    // read. Memory that has no context does not take it.
    const unsigned on = 1;
    driver.set_attribute(&on, kSyncMemopsAttribute, pointer_to(iov.iov_base));
    Result<staging::Stage*> stage = stage_of(driver, *allocation);
    if (!stage) return stage;
    if (common != nullptr && common != *stage) return fail("one region cannot span two GPUs or contexts");
    common = *stage;
  }
  return common;
}

Result<staging::Stage*> Stages::stage_of(const Driver& driver, const Allocation& allocation) {
  for (Entry& entry : entries_) {
    if (entry.gpu.serves(allocation) && entry.gpu.alive()) return &entry.stage;
  }
  return Gpu::open(driver, allocation, {}, notice_).map([&](std::unique_ptr<Gpu> gpu) {
    return &entries_.emplace_back(std::move(gpu)).stage;
  });
}

}  // namespace spindrift::cuda
