#include "base/pool.h"

#include <functional>

namespace spindrift {

void TrimmableMemory::trim() {
  for (BlockPool* pool = pools_.front(); pool != nullptr; pool = pools_.next(*pool)) pool->trim();
}

void BlockPool::trim() {
  const std::size_t slab_blocks = slab_bytes_ / block_bytes_;
  const auto idle_end = free_.begin() + static_cast<std::ptrdiff_t>(idle_blocks_);
  // Sorting is worth it only when a good part of the pool can go.
  if (idle_blocks_ >= slab_blocks && idle_blocks_ >= slabs_.size() * slab_blocks / 4) {
    std::sort(free_.begin(), idle_end, std::less());
    std::ranges::sort(slabs_, std::less());
    std::vector<void*> kept_blocks;
    auto next = free_.begin();
    std::erase_if(slabs_, [&](void* slab) {
      void* const slab_end = static_cast<std::byte*>(slab) + slab_bytes_;
      const auto first = std::exchange(next, std::lower_bound(next, idle_end, slab_end, std::less()));
      const bool idle = static_cast<std::size_t>(next - first) == slab_blocks;
      if (idle) {
        free_slab(slab);
      } else {
        kept_blocks.insert(kept_blocks.end(), first, next);
      }
      return idle;
    });
    kept_blocks.insert(kept_blocks.end(), idle_end, free_.end());
    free_ = std::move(kept_blocks);
  }
  idle_blocks_ = free_.size();
}

}  // namespace spindrift
