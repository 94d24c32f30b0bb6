#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "base/bytes.h"

namespace spindrift::io {

// Memory that the kernel copies packets into or out of. It starts in the middle of a page: the kernel's own
// buffers tend to start at a page's beginning, and AMD's string copy is four times slower when its two ends
// are a few bytes apart within their pages, as a block from malloc would be.
class CopyBuffer {
 public:
  explicit CopyBuffer(std::size_t bytes, std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : room_(bytes + kPageBytes, memory) {
    const std::size_t skipped =
        (kPageBytes / 2 - reinterpret_cast<std::uintptr_t>(room_.data())) % kPageBytes;
    bytes_ = ByteSpan(room_).subspan(skipped, bytes);
  }
  CopyBuffer(CopyBuffer&&) = default;
  CopyBuffer& operator=(CopyBuffer&&) = delete;

  ByteSpan bytes() const { return bytes_; }

 private:
  static constexpr std::size_t kPageBytes = 4 * kKiB;

  std::pmr::vector<std::byte> room_;
  ByteSpan bytes_;
};

}  // namespace spindrift::io
