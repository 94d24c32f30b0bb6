#include "runtime/huge_page_memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace spindrift::runtime {
namespace {

constexpr std::size_t kGrainBytes = 4 * kKiB;  // also the strictest alignment served

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

ByteSpan map_anonymous(std::size_t bytes, int flags) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return start == MAP_FAILED ? ByteSpan() : ByteSpan(static_cast<std::byte*>(start), bytes);
}

// Only an aligned range can be backed by a huge page.
ByteSpan map_transparent(std::size_t bytes) {
  const ByteSpan padded = map_anonymous(bytes + HugePageMemory::kPageBytes, 0);
  if (padded.empty()) throw std::bad_alloc();
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(padded.data()) % HugePageMemory::kPageBytes;
  const ByteSpan aligned = padded.subspan(skipped, bytes);
  if (skipped > 0) munmap(padded.data(), skipped);
  munmap(aligned.data() + bytes, HugePageMemory::kPageBytes - skipped);
  madvise(aligned.data(), bytes, MADV_HUGEPAGE);
  return aligned;
}

class FreshPages final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    void* start = map_transparent(bytes).data();
    madvise(start, bytes, MADV_WIPEONFORK);  // or we would have to copy each page after a fork
    return start;
  }
  void do_deallocate(void* start, std::size_t bytes, std::size_t /*alignment*/) override {
    munmap(start, bytes);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

std::pmr::memory_resource* fresh_pages() {
  static auto* const pages = new FreshPages;  // never destroyed: threads may outlive the static objects
  return pages;
}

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
  const ByteSpan transparent = mappings_.emplace_back(map_transparent(bytes));
  transparent_bytes_ += bytes;
  return transparent;
}

}  // namespace spindrift::runtime
