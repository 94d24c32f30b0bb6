#pragma once

#include <sys/socket.h>

#include <array>
#include <memory>
#include <memory_resource>
#include <optional>
#include <vector>

#include "base/counters.h"
#include "base/file_descriptor.h"
#include "base/packets.h"
#include "base/result.h"
#include "io/interface.h"
#include "io/udp/socket.h"

namespace spindrift::io {

// The one socket on which an endpoint receives, so that a poll is one system call.
class UdpReceiver {
 public:
  struct Batch {
    std::span<const Datagram> datagrams;  // valid until the next receive()
    Nanos read_at = 0;
    bool drained = true;  // the socket is known to have been empty
  };

  struct Options {
    PortRange ports;                      // used when the locator names no port
    std::size_t buffer_bytes = 8 * kMiB;  // the kernel may grant less
    bool offload = true;
  };

  // A locator whose host is zero receives on every interface.
  static Result<std::unique_ptr<UdpReceiver>> open(const Locator& local, const Options& options,
                                                   std::pmr::memory_resource* memory);
  UdpReceiver(FileDescriptor socket, const Locator& locator, std::pmr::memory_resource* memory);
  UdpReceiver(const UdpReceiver&) = delete;
  UdpReceiver& operator=(const UdpReceiver&) = delete;

  int fd() const { return socket_.get(); }
  const Locator& locator() const { return locator_; }
  // How much packet data the socket buffer that we really got can hold.
  std::size_t capacity_bytes() const;

  // Never blocks. Asking for one datagram saves the kernel a look at the empty queue behind it.
  Batch receive(bool expect_many);

  void report(CounterSink& sink) const;

 private:
  static constexpr std::size_t kSlots = 8;
  static constexpr std::size_t kSlotBytes = 64 * kKiB;  // receive offload joins up to this much

  struct Slot {
    iovec buffer;
    alignas(cmsghdr) std::array<std::byte, 96> control;
  };

  Batch receive_bare();
  Datagram timed_by_reads(ByteView bytes, Nanos now);
  Batch note_empty(Nanos now);
  Datagram describe(mmsghdr& received, Nanos now);
  std::optional<Nanos> to_monotonic(const timespec& wall_time, Nanos now);

  FileDescriptor socket_;
  Locator locator_;
  std::pmr::vector<std::byte> buffers_;
  std::array<Slot, kSlots> slots_{};
  std::array<mmsghdr, kSlots> messages_{};
  std::array<Datagram, kSlots> datagrams_{};
  Nanos empty_at_ = 0;  // when the socket was last seen empty
  Nanos stamped_from_ = kNever;
  int untimed_score_ = 0;
  bool traffic_is_light_ = false;
  bool bare_reads_suit_ = false;
  Nanos wall_offset_ns_ = 0;
  Nanos wall_offset_expires_at_ = 0;
  std::uint64_t receives_ = 0;
  std::uint64_t joined_receives_ = 0;
};

}  // namespace spindrift::io
