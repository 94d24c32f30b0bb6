#pragma once

#include "runtime/packet_io.h"
#include "runtime/poll_policy.h"
#include "runtime/sockets.h"

namespace spindrift::runtime {

// The udp backend: the kernel's sockets.
class SocketIo final : public PacketIo {
 public:
  explicit SocketIo(Sockets& sockets) : sockets_(sockets) {}

  void configure(transport::Config& config) const override;
  int bursts_per_turn() const override { return poll_policy::kMaxBurstsPerTurn; }
  Batch receive() override { return sockets_.receiver->receive(); }
  bool resume() override;
  bool send(const Burst& burst, Nanos now) override;
  Nanos flush(Nanos now) override {
    return sockets_.sender.blocked() ? now + poll_policy::kBlockedSendIntervalNs : kNever;
  }
  bool still_holds(std::uint8_t rail, Nanos sent_at) const override {
    return sockets_.sender.still_holds(rail, sent_at);
  }
  void add_waits(std::vector<pollfd>& waits) const override;

 private:
  [[gnu::cold, gnu::noinline]] void report_failed_send(const Burst& burst, int error);

  Sockets& sockets_;
  int reported_error_ = 0;
};

}  // namespace spindrift::runtime
