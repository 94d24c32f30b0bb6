#pragma once

// A forked child must not keep its parent's sockets open: peers would not see the parent die.

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

namespace spindrift {

// Remembers which process made it, without a system call.
class ForkStamp {
 public:
  ForkStamp();
  bool inherited() const { return depth_ != process_depth.load(std::memory_order_relaxed); }

  // How many forks lie between the first stamp and this process.
  static inline std::atomic<std::uint32_t> process_depth{0};

 private:
  std::uint32_t depth_;
};

// Owns a descriptor that fork() closes in the child.
class PrivateDescriptor {
 public:
  PrivateDescriptor() = default;
  // No fork happens during `open`, which returns a descriptor or -1. Its errno is kept.
  explicit PrivateDescriptor(const std::function<int()>& open);
  PrivateDescriptor(PrivateDescriptor&& other) noexcept
      : stamp_(other.stamp_), number_(std::exchange(other.number_, -1)) {}
  PrivateDescriptor& operator=(PrivateDescriptor&& other) noexcept {
    std::swap(stamp_, other.stamp_);
    std::swap(number_, other.number_);
    return *this;
  }
  ~PrivateDescriptor();

  bool valid() const { return get() >= 0; }
  int get() const { return stamp_.inherited() ? -1 : number_; }

 private:
  ForkStamp stamp_;
  int number_ = -1;
};

}  // namespace spindrift
