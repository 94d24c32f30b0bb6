#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/bytes.h"

namespace spindrift::link {

inline constexpr std::size_t kMaxIovs = 8;

// A range of bytes within at most kMaxIovs pieces of memory. It owns neither the memory nor the iovecs.
class Payload {
 public:
  Payload() = default;
  explicit Payload(std::span<const iovec> iovs) : iovs_(iovs.data()) {
    for (const iovec& iov : iovs) bytes_ += iov.iov_len;
  }

  Payload(const iovec* iovs, std::uint64_t start, std::uint64_t bytes)
      : iovs_(iovs), skip_(start), bytes_(bytes) {}

  const iovec* iovs() const { return iovs_; }
  std::uint64_t start() const { return skip_; }  // within the iovecs
  std::uint64_t size() const { return bytes_; }
  bool empty() const { return bytes_ == 0; }

  Payload slice(std::uint64_t offset, std::uint64_t bytes) const {
    assert(offset <= bytes_ && bytes <= bytes_ - offset);
    Payload part = *this;
    part.skip_ += offset;
    part.bytes_ = bytes;
    return part;
  }

  // Calls visit(ByteSpan) for each contiguous piece, in order. No piece is empty.
  template <typename Visit>
  void for_each_piece(Visit&& visit) const {
    std::uint64_t skip = skip_;
    std::uint64_t left = bytes_;
    for (const iovec* iov = iovs_; left > 0; ++iov) {
      if (skip >= iov->iov_len) {
        skip -= iov->iov_len;
        continue;
      }
      const std::uint64_t bytes = std::min(left, iov->iov_len - skip);
      // A region of the whole address space starts at null, to which no pointer may be added.
      visit(ByteSpan(reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(iov->iov_base) + skip),
                     bytes));
      left -= bytes;
      skip = 0;
    }
  }

  void copy_to(std::byte* destination) const {
    for_each_piece([&](ByteSpan piece) {
      std::memcpy(destination, piece.data(), piece.size());
      destination += piece.size();
    });
  }

  void copy_from(const std::byte* source) const {
    for_each_piece([&](ByteSpan piece) {
      std::memcpy(piece.data(), source, piece.size());
      source += piece.size();
    });
  }

 private:
  const iovec* iovs_ = nullptr;
  std::uint64_t skip_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace spindrift::link
