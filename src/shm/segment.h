#pragma once

#include <cstddef>
#include <utility>

#include "base/fork_guard.h"
#include "base/result.h"
#include "shm/layout.h"

namespace spindrift::shm {

// A mapping of kSegmentBytes of nameless memory, which a forked child does not get.
class Segment {
 public:
  // Zeroed, and sealed so that nobody can shrink it under a reader.
  static Result<PrivateDescriptor> create_file();

  // Fails for a file that create_file() could not have made.
  static Result<Segment> map(int file);

  Segment(Segment&& other) noexcept : stamp_(other.stamp_), base_(std::exchange(other.base_, nullptr)) {}
  ~Segment();

  bool mapped() const { return base_ != nullptr && !stamp_.inherited(); }
  Control& control() const { return *reinterpret_cast<Control*>(base_); }
  std::byte* at(std::uint32_t offset) const { return base_ + offset; }

 private:
  explicit Segment(void* base) : base_(static_cast<std::byte*>(base)) {}

  ForkStamp stamp_;
  std::byte* base_;
};

}  // namespace spindrift::shm
