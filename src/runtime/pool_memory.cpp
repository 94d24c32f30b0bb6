#include "runtime/pool_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace spindrift::runtime {

void* PoolMemory::do_allocate(std::size_t bytes, std::size_t alignment) {
  void* block = std::pmr::new_delete_resource()->allocate(bytes, alignment);
  allocated_bytes_ += bytes;
  return block;
}

// The allocator would keep the pages of a block in the middle of its heap.
void PoolMemory::do_deallocate(void* block, std::size_t bytes, std::size_t alignment) {
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  void* pages = block;
  std::size_t room_bytes = bytes;
  if (std::align(page_bytes, page_bytes, pages, room_bytes) != nullptr)
    madvise(pages, room_bytes / page_bytes * page_bytes, MADV_DONTNEED);
  allocated_bytes_ -= bytes;
  std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
}

}  // namespace spindrift::runtime
