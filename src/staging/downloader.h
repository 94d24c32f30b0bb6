#pragma once

#include <vector>

#include "link/payload.h"
#include "staging/device.h"

namespace spindrift::staging {

// Brings device memory into pinned buffers, from which a carrier can send it.
class Downloader {
 public:
  using Buffer = std::size_t;

  // It uses one mark for each buffer, and one more.
  Downloader(Device& device, ByteSpan pinned, std::size_t buffer_bytes, Device::Mark first_mark);

  std::size_t buffer_bytes() const { return buffer_bytes_; }
  std::size_t buffers() const { return pinned_.size() / buffer_bytes_; }
  bool has_buffer() const { return !free_.empty(); }

  // It must have a buffer, and `source` must fit.
  Buffer start(const link::Payload& source);
  bool done(Buffer buffer) { return device_.passed(first_mark_ + buffer); }
  void wait_for(Buffer buffer) { device_.wait_for(first_mark_ + buffer); }
  std::byte* data(Buffer buffer) const { return pinned_.data() + buffer * buffer_bytes_; }
  // Once it is done.
  void release(Buffer buffer) { free_.push_back(buffer); }

  // Into any host memory.
  void copy_and_wait(const link::Payload& source, std::byte* destination);

 private:
  void copy(const link::Payload& source, std::byte* destination, Device::Mark mark);

  Device& device_;
  ByteSpan pinned_;
  std::size_t buffer_bytes_;
  Device::Mark first_mark_;
  std::vector<Buffer> free_;
};

}  // namespace spindrift::staging
