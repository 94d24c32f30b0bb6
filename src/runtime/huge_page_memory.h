#pragma once

#include <map>
#include <memory_resource>
#include <vector>

#include "base/bytes.h"

namespace spindrift::runtime {

// Memory for buffer pools, on reserved huge pages where the host has them and on transparent ones otherwise.
class HugePageMemory final : public std::pmr::memory_resource {
 public:
  static constexpr std::size_t kPageBytes = 2 * kMiB;

  HugePageMemory() = default;
  HugePageMemory(const HugePageMemory&) = delete;
  HugePageMemory& operator=(const HugePageMemory&) = delete;
  ~HugePageMemory() override;

  std::size_t reserved_bytes() const { return reserved_bytes_; }
  std::size_t transparent_bytes() const { return transparent_bytes_; }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  ByteSpan map_pages(std::size_t bytes);

  std::vector<ByteSpan> mappings_;
  ByteSpan unused_;
  std::map<std::size_t, std::vector<void*>> free_by_size_;
  std::size_t reserved_bytes_ = 0;
  std::size_t transparent_bytes_ = 0;
};

// Each allocation is a mapping of its own, on transparent huge pages, and is unmapped when it is freed.
std::pmr::memory_resource* fresh_pages();

}  // namespace spindrift::runtime
