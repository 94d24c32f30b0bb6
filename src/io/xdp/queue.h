#pragma once

#include <bitset>
#include <memory>
#include <mutex>
#include <vector>

#include "io/xdp/filter.h"
#include "io/xdp/frame.h"
#include "io/xdp/ring.h"

namespace spindrift::io::xdp {

// One queue of a NIC, with the one pool of buffers that it can have. A process owns it, and that process's
// endpoints share it from any thread: Open MPI, for one, opens two in each rank.
class Queue {
 public:
  struct Shape {
    std::uint32_t buffer_bytes = 0;
    std::uint32_t receive_buffers = 0;  // a power of two
    std::uint32_t send_buffers = 0;     // likewise, or zero
    XdpMode mode = XdpMode::kAuto;
  };

  struct Rung {
    unsigned system_calls = 0;
    bool busy = false;  // the device left frames in the ring, which only another doorbell sends
  };

  // Null when another rank has it.
  static Result<std::unique_ptr<Queue>> claim(const Interface& interface, std::uint32_t id,
                                              const Shape& shape);

  std::uint32_t id() const { return id_; }
  const Shape& shape() const { return shape_; }
  bool zero_copy() const { return zero_copy_; }

  // False when every buffer is on its way out.
  bool send(const FrameAddresses& addresses, std::span<const iovec> pieces);
  // Has the kernel take what was sent.
  Rung ring_doorbell();

 private:
  friend class Inbox;

  Result<> open(const Interface& interface);
  void give_back(std::span<const std::uint64_t> buffers);
  void reclaim_sent();

  PrivateDescriptor lease_;
  Mapping buffers_;
  PrivateDescriptor socket_;
  std::uint32_t id_ = 0;
  unsigned interface_ = 0;
  Shape shape_;
  bool zero_copy_ = false;

  std::mutex mutex_;  // guards the rest
  BufferRing fill_;
  BufferRing completions_;
  FrameRing sends_;
  std::vector<std::uint64_t> free_buffers_;
  std::bitset<Filter::kSocketsPerQueue> seats_;
};

// What one endpoint receives on one queue.
class Inbox {
 public:
  // Null when the queue has no seat left.
  static Result<std::unique_ptr<Inbox>> open(Queue& queue, const Filter& filter, const Locator& endpoint,
                                             std::size_t max_packet_bytes);
  Inbox(Queue& queue, const Filter& filter, const Filter::Entry& entry);
  ~Inbox();

  int fd() const { return socket_.get(); }
  // The frames of the last take() go back to the NIC.
  void recycle();
  bool has_frames() const { return frames_.waiting() > 0; }
  // Returns how many it took.
  std::size_t take(std::span<ByteView> frames);
  // For want of a buffer, or of room in the ring.
  std::uint64_t drops() const;

 private:
  Queue& queue_;
  const Filter& filter_;
  Filter::Entry entry_;
  PrivateDescriptor socket_;
  FrameRing frames_;
  std::vector<std::uint64_t> taken_;
  bool listed_ = false;
};

}  // namespace spindrift::io::xdp
