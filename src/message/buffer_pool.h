#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <memory_resource>
#include <optional>

#include "base/pool.h"
#include "link/payload.h"
#include "wire/record.h"

namespace spindrift::message {

// Bytes from a BufferPool, or none. Its owner gives it back.
class Buffer {
 public:
  bool empty() const { return iov_.iov_len == 0; }
  std::size_t size() const { return iov_.iov_len; }
  std::byte* data() const { return static_cast<std::byte*>(iov_.iov_base); }

  // Valid while this object stays where it is.
  link::Payload payload() const { return link::Payload({&iov_, 1}); }

 private:
  friend class BufferPool;
  iovec iov_{};
};

// Buffers in size classes that are powers of two.
class BufferPool {
 public:
  static constexpr std::size_t kMinBytes = 64;
  static constexpr std::size_t kMaxBytes = wire::kMaxFirstPartBytes;

  explicit BufferPool(std::pmr::memory_resource* memory) : memory_(memory) {}

  static constexpr std::size_t footprint_bytes(std::size_t bytes) {
    return bytes == 0 ? 0 : kMinBytes << class_of(bytes);
  }

  Buffer acquire(std::size_t bytes) {
    assert(bytes <= kMaxBytes);
    Buffer buffer;
    if (bytes == 0) return buffer;
    std::optional<BlockPool>& pool = classes_[class_of(bytes)];
    if (!pool) pool.emplace(footprint_bytes(bytes), memory_);
    buffer.iov_ = {pool->acquire(), bytes};
    return buffer;
  }

  void release(Buffer& buffer) {
    if (!buffer.empty()) classes_[class_of(buffer.size())]->release(buffer.data());
    buffer = {};
  }

 private:
  static constexpr std::size_t class_of(std::size_t bytes) { return std::bit_width((bytes - 1) / kMinBytes); }

  std::pmr::memory_resource* memory_;
  std::array<std::optional<BlockPool>, std::bit_width(kMaxBytes / kMinBytes)> classes_;
};

}  // namespace spindrift::message
