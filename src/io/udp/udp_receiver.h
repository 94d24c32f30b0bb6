#pragma once

#include <poll.h>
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
#include "io/udp/copy_buffer.h"
#include "io/udp/socket.h"
#include "io/udp/spill_sockets.h"

namespace spindrift::io {

// The port on which an endpoint receives. All short messages come by one socket, so that a poll is one system
// call.
class UdpReceiver {
 public:
  struct Batch {
    std::span<const Datagram> datagrams;  // valid until the next receive()
    Nanos read_at = 0;
    Nanos read_up_to = 0;     // all that arrived before this has been read
    bool backlogged = false;  // more is probably waiting
  };

  struct Options {
    PortRange ports;                      // used when the locator names no port
    std::size_t buffer_bytes = 8 * kMiB;  // the kernel may grant less
    bool offload = true;
    std::uint8_t dscp = 0;  // of what send() sends
    // Where packets name their queue. With it, further sockets make up for a buffer that is too small.
    std::optional<std::size_t> queue_offset;
  };

  // A locator whose host is zero receives on every interface.
  static Result<std::unique_ptr<UdpReceiver>> open(const Locator& local, const Options& options,
                                                   std::pmr::memory_resource* memory);
  UdpReceiver(FileDescriptor socket, std::unique_ptr<SpillSockets> spill, const Locator& locator,
              std::pmr::memory_resource* memory);
  UdpReceiver(const UdpReceiver&) = delete;
  UdpReceiver& operator=(const UdpReceiver&) = delete;

  int fd() const { return socket_.get(); }
  const Locator& locator() const { return locator_; }
  void add_waits(std::vector<pollfd>& waits) const;
  // How much packet data the socket buffers that we really got can hold.
  std::size_t capacity_bytes() const { return sockets() * socket_capacity_bytes(); }
  std::size_t socket_capacity_bytes() const;
  std::size_t sockets() const { return 1 + (spill_ ? spill_->sockets().size() : 0); }

  // Never blocks.
  Batch receive();
  // At most one datagram, and only from the first socket.
  Batch receive_one() { return receive_direct(false); }

  // Sends one packet from this port, so that an ICMP error about it comes here.
  void send(const Burst& burst);
  // The start of each such packet that met a closed port, as receive() found them. The caller clears them.
  using Quote = std::array<std::byte, 64>;
  std::vector<Quote>& refusals() { return refusals_; }

  void report(CounterSink& sink) const;

 private:
  static constexpr std::size_t kSlots = 8;
  static constexpr std::size_t kSlotBytes = 64 * kKiB;  // receive offload joins up to this much

  struct Slot {
    iovec buffer;
    alignas(cmsghdr) std::array<std::byte, 96> control;
  };

  long slots_to_offer() const;
  Batch receive_direct(bool expect_many);
  Batch receive_bare();
  Batch receive_spilled(Nanos now);
  [[gnu::cold, gnu::noinline]] void read_errors(int socket);
  Datagram timed_by_reads(ByteView bytes, Nanos empty_at, Nanos now);
  Batch note_empty(Nanos now);
  Batch deliver_direct(std::size_t count, bool drained, Nanos now);
  Datagram describe(mmsghdr& received, Nanos empty_at, Nanos now);
  std::optional<Nanos> to_monotonic(const timespec& wall_time, Nanos now);

  FileDescriptor socket_;
  std::unique_ptr<SpillSockets> spill_;  // may be null
  bool spill_is_next_ = false;
  bool direct_is_backlogged_ = false;
  std::vector<Quote> refusals_;
  Locator locator_;
  CopyBuffer buffers_;
  std::array<Slot, kSlots> slots_{};
  std::array<mmsghdr, kSlots> messages_{};
  std::array<Datagram, kSlots> datagrams_{};
  Nanos empty_at_ = 0;  // when the socket was last seen empty
  Nanos direct_read_up_to_ = 0;
  Nanos bare_reads_from_ = 0;
  Nanos stamped_from_ = kNever;
  std::size_t usual_bytes_ = 1;  // of the longer datagrams, of late
  int untimed_score_ = 0;
  bool traffic_is_light_ = false;
  bool bare_reads_suit_ = false;
  Nanos wall_offset_ns_ = 0;
  Nanos wall_offset_expires_at_ = 0;
  std::uint64_t receives_ = 0;
  std::uint64_t joined_receives_ = 0;
};

}  // namespace spindrift::io
