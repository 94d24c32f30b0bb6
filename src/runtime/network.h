#pragma once

#include <memory>

#include "runtime/packet_io.h"
#include "runtime/settings.h"
#include "runtime/sockets.h"
#include "runtime/stats_file.h"
#include "transport/transport.h"

namespace spindrift::runtime {

// The SRD transport joined to its backend and the clock.
class Network final : transport::LocalHost {
 public:
  Network(Sockets sockets, const Settings& settings, std::pmr::memory_resource* memory,
          link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed);

  transport::Transport& transport() { return transport_; }
  const transport::Transport& transport() const { return transport_; }
  // What to sleep on until a packet comes.
  void add_waits(std::vector<pollfd>& waits) const { backend_->add_waits(waits); }

  // Receives, fires timers and sends, each a bounded amount.
  void poll();
  void transmit() {
    if (transport_.wants_to_transmit() || resume_at_ != kNever) send_bursts();
  }

  Nanos polled_at() const { return polled_at_; }
  Nanos heard_at() const { return heard_at_; }
  Nanos sent_at() const { return sent_at_; }
  // When poll() should run next if no packet comes.
  Nanos next_due_at() const;

  void report(StatsFile& stats) const;

 private:
  bool still_holds(std::uint8_t rail, Nanos sent_at) override { return backend_->still_holds(rail, sent_at); }
  bool sends_in_place() override { return sockets_.sender.splices(); }
  std::size_t route_packet_bytes(std::uint8_t rail, const Locator& destination) override;

  transport::Config transport_config(const Settings& settings, std::pmr::memory_resource* memory);
  void set_alerts(const link::PeerDirectory& directory);
  void take_in(const PacketIo::Batch& batch);
  void send_bursts();

  Sockets sockets_;
  std::unique_ptr<PacketIo> backend_;
  transport::Transport transport_;
  Burst burst_;
  Nanos polled_at_ = 0;
  Nanos heard_at_ = 0;
  Nanos sent_at_ = 0;
  Nanos resume_at_ = kNever;  // set while the backend holds what it could not pass on
  bool takes_bursts_ = true;
};

}  // namespace spindrift::runtime
