#pragma once

#include <cassert>
#include <cstddef>
#include <utility>
#include <vector>

namespace spindrift {

// A first-in, first-out queue with random access. It allocates only to double its capacity.
template <typename T>
class Ring {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return slots_.size(); }

  T& operator[](std::size_t index) { return slots_[(first_ + index) & mask_]; }
  const T& operator[](std::size_t index) const { return slots_[(first_ + index) & mask_]; }
  T& front() { return (*this)[0]; }
  T& back() { return (*this)[size_ - 1]; }

  T& push_back(T value) {
    if (slots_.empty() || size_ > mask_) grow();
    return (*this)[size_++] = std::move(value);
  }

  T pop_front() {
    assert(!empty());
    T value = std::move(front());
    first_ = (first_ + 1) & mask_;
    --size_;
    return value;
  }

 private:
  void grow() {
    std::vector<T> larger(slots_.empty() ? 8 : 2 * slots_.size());
    for (std::size_t index = 0; index < size_; ++index) larger[index] = std::move((*this)[index]);
    slots_ = std::move(larger);
    mask_ = slots_.size() - 1;
    first_ = 0;
  }

  std::vector<T> slots_;
  std::size_t mask_ = 0;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace spindrift
