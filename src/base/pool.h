#pragma once

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/intrusive_list.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace spindrift {

class BlockPool;

// Memory whose owner can take back what the pools that draw on it have stopped using.
class TrimmableMemory : public std::pmr::memory_resource {
 public:
  // Frees the slabs that no pool has needed since the last call.
  void trim();

 private:
  friend class BlockPool;
  IntrusiveList<BlockPool> pools_;
};

// Equal blocks of memory, reused newest first so that they are still in cache.
class BlockPool : public ListHook<> {
 public:
  static constexpr std::size_t kAlignment = 64;

  explicit BlockPool(std::size_t block_bytes,
                     std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : block_bytes_((block_bytes + kAlignment - 1) / kAlignment * kAlignment),
        slab_bytes_(std::max<std::size_t>(1, 32 * kKiB / block_bytes_) * block_bytes_),
        memory_(memory) {
    if (auto* trimmable = dynamic_cast<TrimmableMemory*>(memory)) trimmable->pools_.push_back(*this);
  }
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool() {
    for (void* slab : slabs_) free_slab(slab);
  }

  void* acquire() {
    if (free_.empty()) grow();
    void* block = free_.back();
    free_.pop_back();
    idle_blocks_ = std::min(idle_blocks_, free_.size());
    set_usable(block, block_bytes_, true);
    return block;
  }

  void release(void* block) {
    set_usable(block, block_bytes_, false);
    free_.push_back(block);
  }

  std::size_t in_use() const { return slabs_.size() * (slab_bytes_ / block_bytes_) - free_.size(); }

  void trim();

 private:
  void free_slab(void* slab) {
    set_usable(slab, slab_bytes_, true);
    memory_->deallocate(slab, slab_bytes_, kAlignment);
  }

  void grow() {
    auto* slab = static_cast<std::byte*>(slabs_.emplace_back(memory_->allocate(slab_bytes_, kAlignment)));
    for (std::size_t end = slab_bytes_; end > 0; end -= block_bytes_) release(slab + end - block_bytes_);
  }

  // Lets AddressSanitizer see a use after release, which pooling would hide from it.
  static void set_usable([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes,
                         [[maybe_unused]] bool usable) {
#if defined(__SANITIZE_ADDRESS__)
    usable ? __asan_unpoison_memory_region(start, bytes) : __asan_poison_memory_region(start, bytes);
#endif
  }

  std::size_t block_bytes_;
  std::size_t slab_bytes_;
  std::pmr::memory_resource* memory_;
  std::vector<void*> slabs_;
  std::vector<void*> free_;
  std::size_t idle_blocks_ = 0;  // the first so many of free_ have been there since the last trim
};

// Objects at stable addresses. The pool frees the memory of those still alive when it ends, but does not
// run their destructors.
template <typename T>
class Pool {
  static_assert(alignof(T) <= BlockPool::kAlignment);

 public:
  explicit Pool(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : blocks_(sizeof(T), memory) {}

  // Without arguments, members that have no initialiser stay unset: a buffer is not cleared.
  template <typename... Args>
  T& create(Args&&... args) {
    if constexpr (sizeof...(Args) == 0) {
      return *new (blocks_.acquire()) T;
    } else {
      return *new (blocks_.acquire()) T(std::forward<Args>(args)...);
    }
  }

  void destroy(T& object) {
    object.~T();
    blocks_.release(&object);
  }

  std::size_t in_use() const { return blocks_.in_use(); }

 private:
  BlockPool blocks_;
};

}  // namespace spindrift
