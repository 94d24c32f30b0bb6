#pragma once

#include "runtime/socket_io.h"

namespace spindrift::runtime {

// The xdp backend: AF_XDP rings first, and the UDP sockets for what they do not carry.
class RingIo final : public PacketIo {
 public:
  explicit RingIo(Sockets& sockets)
      : rings_(*sockets.bypass), kernel_(sockets), socket_paths_(sockets.sender.paths()) {}

  void configure(transport::Config& config) const override;
  int bursts_per_turn() const override { return poll_policy::kMaxFramesPerTurn; }
  Batch receive() override;
  bool resume() override { return kernel_.resume(); }
  bool send(const Burst& burst, Nanos now) override;
  Nanos flush(Nanos now) override;
  bool still_holds(std::uint8_t /*rail*/, Nanos /*sent_at*/) const override { return false; }
  void add_waits(std::vector<pollfd>& waits) const override;

 private:
  Batch read_socket();
  bool send_through_kernel(const Burst& burst, Nanos now);

  io::Bypass& rings_;
  SocketIo kernel_;
  std::size_t socket_paths_;
  Burst detour_;
  io::Bypass::Batch last_of_rings_;
  Nanos read_up_to_ = 0;  // of both
  Nanos socket_read_at_ = 0;
  Nanos socket_heard_at_ = 0;
  bool socket_is_next_ = false;
};

}  // namespace spindrift::runtime
