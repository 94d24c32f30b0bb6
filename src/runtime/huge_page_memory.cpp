#include "runtime/huge_page_memory.h"

#include <sys/mman.h>

#include <memory>
#include <new>

namespace spindrift::runtime {
namespace {

constexpr std::size_t kGrainBytes = 4 * kKiB;  // also the strictest alignment served

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

ByteSpan map_anonymous(std::size_t bytes, int flags) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return start == MAP_FAILED ? ByteSpan() : ByteSpan(static_cast<std::byte*>(start), bytes);
}

}  // namespace

HugePageMemory::~HugePageMemory() {
  for (const ByteSpan mapping : mappings_) munmap(mapping.data(), mapping.size());
}

void* HugePageMemory::do_allocate(std::size_t bytes, std::size_t /*alignment*/) {
  bytes = round_up(bytes, kGrainBytes);
  if (std::vector<void*>& free = free_by_size_[bytes]; !free.empty()) {
    void* block = free.back();
    free.pop_back();
    return block;
  }
  if (unused_.size() < bytes) unused_ = map_pages(round_up(bytes, kPageBytes));
  void* block = unused_.data();
  unused_ = unused_.subspan(bytes);
  return block;
}

void HugePageMemory::do_deallocate(void* block, std::size_t bytes, std::size_t /*alignment*/) {
  free_by_size_[round_up(bytes, kGrainBytes)].push_back(block);
}

ByteSpan HugePageMemory::map_pages(std::size_t bytes) {
  constexpr int kTwoMiBPages = MAP_HUGETLB | 21 << MAP_HUGE_SHIFT;
  if (const ByteSpan reserved = map_anonymous(bytes, kTwoMiBPages); !reserved.empty()) {
    reserved_bytes_ += bytes;
    return mappings_.emplace_back(reserved);
  }
  // Only an aligned range can be backed by a huge page.
  const ByteSpan padded = map_anonymous(bytes + kPageBytes, 0);
  if (padded.empty()) throw std::bad_alloc();
  mappings_.push_back(padded);
  void* start = padded.data();
  std::size_t room = padded.size();
  std::align(kPageBytes, bytes, start, room);
  madvise(start, bytes, MADV_HUGEPAGE);
  transparent_bytes_ += bytes;
  return {static_cast<std::byte*>(start), bytes};
}

}  // namespace spindrift::runtime
