#pragma once

#include <poll.h>

#include <vector>

#include "io/udp/udp_receiver.h"
#include "transport/config.h"

namespace spindrift::runtime {

// A backend: how packets leave and enter the host. No call blocks.
class PacketIo {
 public:
  using Batch = io::UdpReceiver::Batch;

  virtual ~PacketIo() = default;

  // Tells the transport what this backend can hold, and in what bursts it sends best.
  virtual void configure(transport::Config& config) const = 0;
  // How many bursts one turn of the loop may send.
  virtual int bursts_per_turn() const = 0;

  virtual Batch receive() = 0;

  // Tries again what it has taken and could not pass on. False while it can take no other burst.
  virtual bool resume() = 0;
  // False when it can now take no other. The burst leaves by the next flush().
  virtual bool send(const Burst& burst, Nanos now) = 0;
  // Returns when resume() and flush() have to be called again, or kNever if all has left.
  virtual Nanos flush(Nanos now) = 0;

  // Whether a packet that was sent at that time has yet to leave this host.
  virtual bool still_holds(std::uint8_t rail, Nanos sent_at) const = 0;
  // What to sleep on until a packet comes, or can leave.
  virtual void add_waits(std::vector<pollfd>& waits) const = 0;
};

}  // namespace spindrift::runtime
