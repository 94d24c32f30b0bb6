#pragma once

#include <algorithm>
#include <memory>

#include "io/bypass.h"
#include "io/udp/udp_receiver.h"
#include "io/udp/udp_sender.h"
#include "runtime/settings.h"
#include "runtime/stats_file.h"
#include "transport/transport.h"

namespace spindrift::runtime {

inline std::size_t ip_and_udp_bytes(const Locator& locator) {
  if (locator.type == Locator::Type::kMac) return 8;
  return locator.type == Locator::Type::kIpv4 ? 28 : 48;
}

// The SRD transport joined to its sockets and the clock.
class Network final : transport::LocalHost {
 public:
  struct Sockets {
    std::unique_ptr<io::UdpReceiver> receiver;
    io::UdpSender sender;
    Locators locators;
    std::vector<transport::LocalRail> rails;
    std::uint16_t max_packet_bytes;
    std::size_t paths;
    std::unique_ptr<io::Bypass> bypass;  // null with the udp backend

    bool bypasses() const { return bypass && bypass->traits().queues > 0; }
    // With an incarnation of its own.
    Result<Address> new_address(const Settings& settings) const;
    // For the log.
    std::string describe() const;
  };

  // One interface for each rail. It receives on the first one's port, unless that is zero.
  static Result<Sockets> open_sockets(const Settings& settings, const std::vector<io::Interface>& interfaces,
                                      std::pmr::memory_resource* memory);

  Network(Sockets sockets, const Settings& settings, std::pmr::memory_resource* memory,
          link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed);

  transport::Transport& transport() { return transport_; }
  const transport::Transport& transport() const { return transport_; }
  // What to sleep on until a packet comes.
  void add_waits(std::vector<pollfd>& waits) const;

  // Receives, fires timers and sends, each a bounded amount.
  void poll();
  void transmit() {
    if (transport_.wants_to_transmit() || sockets_.sender.blocked()) send_bursts();
  }

  Nanos polled_at() const { return polled_at_; }
  Nanos heard_at() const { return heard_at_; }
  Nanos sent_at() const { return sent_at_; }
  // When poll() should run next if no packet comes.
  Nanos next_due_at() const;

  void report(StatsFile& stats) const;

 private:
  bool still_holds(std::uint8_t rail, Nanos sent_at) override;
  std::size_t route_packet_bytes(std::uint8_t rail, const Locator& destination) override;

  void set_alerts(const link::PeerDirectory& directory);
  void take_in(const io::UdpReceiver::Batch& batch);
  void send_bursts();
  void send_burst(const Burst& burst);
  void report_failed_send(int error);

  // In network_bypass.cpp.
  static Result<> add_bypass(Sockets& sockets, const Settings& settings,
                             std::vector<io::Interface> interfaces);
  // Where the UDP sockets stand in for a locator: an interface with no IP address has them on loopback.
  static Locator kernel_locator(const Locator& locator);
  void poll_rings();
  // Returns the time up to which all has been read.
  Nanos read_socket();
  void send_frames();
  void flush_rings(Nanos now);
  void send_through_kernel();

  Sockets sockets_;
  io::Bypass* bypass_;  // null unless it owns a queue
  transport::Transport transport_;
  Burst burst_;
  Nanos polled_at_ = 0;
  Nanos heard_at_ = 0;
  Nanos sent_at_ = 0;
  bool backlogged_ = false;
  int reported_error_ = 0;
  Nanos socket_read_at_ = 0;
  Nanos socket_heard_at_ = 0;
  Nanos flush_due_at_ = kNever;  // set while a busy device has left frames in a ring
  std::unique_ptr<Burst> detour_;
};

}  // namespace spindrift::runtime
