#pragma once

#include <memory_resource>

#include "base/nanos.h"
#include "base/pool.h"

namespace spindrift::runtime {

// The heap, for one endpoint's pools. What they needed only for a burst goes back to the system after it.
class PoolMemory final : public TrimmableMemory {
 public:
  // Not from within a pool's owner.
  void poll(Nanos now) {
    if (now < deadline()) return;
    trim();
    trim_at_ = now + kTrimIntervalNs;
  }
  Nanos deadline() const { return allocated_bytes_ > kKeptBytes ? trim_at_ : kNever; }

 private:
  static constexpr Nanos kTrimIntervalNs = kSecond;
  static constexpr std::size_t kKeptBytes = 8 * kMiB;  // not worth waking for

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::size_t allocated_bytes_ = 0;
  Nanos trim_at_ = 0;
};

}  // namespace spindrift::runtime
