#pragma once

#include <memory>

#include "io/udp/udp_receiver.h"
#include "io/udp/udp_sender.h"
#include "runtime/settings.h"
#include "runtime/stats_file.h"
#include "transport/transport.h"

namespace spindrift::runtime {

// The SRD transport joined to its sockets and the clock.
class Network {
 public:
  struct Sockets {
    std::unique_ptr<io::UdpReceiver> receiver;
    io::UdpSender sender;
    Locators locators;
    std::vector<transport::LocalRail> rails;
    std::uint16_t max_packet_bytes;
  };

  // One interface for each rail. It receives on the first one's port, unless that is zero.
  static Result<Sockets> open_sockets(const Settings& settings, const std::vector<io::Interface>& interfaces,
                                      std::pmr::memory_resource* memory);

  Network(Sockets sockets, const Settings& settings, std::pmr::memory_resource* memory,
          link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed);

  transport::Transport& transport() { return transport_; }
  const transport::Transport& transport() const { return transport_; }
  int fd() const { return sockets_.receiver->fd(); }

  // Receives, fires timers and sends, each a bounded amount.
  void poll();
  void transmit() {
    if (transport_.wants_to_transmit()) send_bursts();
  }

  Nanos polled_at() const { return polled_at_; }
  Nanos heard_at() const { return heard_at_; }
  Nanos sent_at() const { return sent_at_; }
  // When poll() should run next if no packet comes.
  Nanos next_due_at() const { return transport_.wants_to_transmit() ? 0 : transport_.next_deadline(); }

  void report(StatsFile& stats) const;

 private:
  void send_bursts();
  void report_failed_send(int error);

  Sockets sockets_;
  transport::Transport transport_;
  Burst burst_;
  Nanos polled_at_ = 0;
  Nanos heard_at_ = 0;
  Nanos sent_at_ = 0;
  bool backlogged_ = false;
  int reported_error_ = 0;
};

}  // namespace spindrift::runtime
