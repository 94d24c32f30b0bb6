#pragma once

#include <cstdint>
#include <vector>

#include "base/ring.h"
#include "link/carrier.h"
#include "staging/device.h"

namespace spindrift::staging {

// Gathers fragments, which come in any order and from any peer, into large copies to device memory.
//
// A pinned buffer mirrors one aligned *window* of a destination. It leaves when it is full, when its bytes
// are wanted, or when all buffers are taken and it has been unused for longest. So no fragment is ever
// refused.
class Uploader {
 public:
  // Uploads are numbered, and end in that order.
  using Ticket = std::uint64_t;

  // It uses one mark for each buffer.
  Uploader(Device& device, ByteSpan pinned, std::size_t buffer_bytes, Device::Mark first_mark);

  // As Fragment::copy_to(). The destination's iovecs must stay where they are until it has been flushed.
  bool write(const link::Fragment& fragment, const link::Payload& destination);

  // When the ticket has landed, all that was written there is in the device's memory.
  Ticket flush(const link::Payload& destination);
  Ticket flush_all();
  bool landed(Ticket ticket);
  void wait_for(Ticket ticket);

 private:
  struct Extent {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  struct Window {
    std::size_t buffer = 0;
    const iovec* iovs = nullptr;
    std::uint64_t start = 0;
    std::vector<Extent> filled;  // in order, with gaps between them

    void fill(Extent extent);
  };

  Window& window_at(const iovec* iovs, std::uint64_t start);
  Window& free_window();
  void upload(Window& window);
  void retire_oldest();
  std::byte* data(const Window& window) const { return pinned_.data() + window.buffer * buffer_bytes_; }
  Device::Mark mark(const Window& window) const { return first_mark_ + window.buffer; }
  Ticket latest() const { return landed_ + copying_.size(); }

  Device& device_;
  ByteSpan pinned_;
  std::size_t buffer_bytes_;
  Device::Mark first_mark_;
  std::vector<Window> windows_;
  std::vector<Window*> free_;  // the last is likeliest to be in the cache
  std::vector<Window*> open_;  // the last was used last
  Ring<Window*> copying_;
  Ticket landed_ = 0;
};

}  // namespace spindrift::staging
