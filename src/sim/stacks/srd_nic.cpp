// SRD as if it ran in the NIC, which asks for a packet whenever its link is free.

#include <algorithm>

#include "sim/stacks/srd.h"

namespace spindrift::sim {
namespace {

// A NIC answers at once and adds no delay of its own, so everything follows from the link and the round trip.
transport::Config nic_config(double bytes_per_ns, Nanos rtt_ns, std::size_t packet_bytes) {
  const Nanos packet_ns = std::llround(real(packet_bytes) / bytes_per_ns);
  const auto pipes = [&](double count) {
    return std::max(static_cast<std::size_t>(count * bytes_per_ns * real(rtt_ns)), 4 * packet_bytes);
  };
  return {.paths = kSrdNicPaths,
          .first_paths = kSrdNicPaths,
          .max_burst_bytes = packet_bytes,
          .receive_buffer_bytes = pipes(2),
          .ack_delay_ns = packet_ns,
          .stream_ack_delay_ns = 3 * packet_ns,
          .in_order_ack_delay_ns = 3 * packet_ns,
          .competition_memory_ns = 32 * rtt_ns,
          .initial_window_bytes = pipes(1),
          .max_window_bytes = pipes(2),
          .jitter_ns = 4 * packet_ns,
          .queue_bytes = pipes(1),
          .queue_ns = rtt_ns / 2,
          .initial_rtt_ns = rtt_ns};
}

class SrdNicStack final : public SrdStack, EventHandler {
 public:
  explicit SrdNicStack(const World& world)
      : SrdStack(world),
        config_(nic_config(world.fabric.host_bytes_per_ns(), world.fabric.base_rtt_ns(),
                           world.scenario.payload_bytes + kSrdHeaderBytes)),
        outgoing_(world.scenario.shape.hosts) {
    config_.paths = world.scenario.srd.paths.value_or(config_.paths);
  }

  Packet* next_packet(Host host) override {
    Endpoint* endpoint = find_endpoint(host);
    if (endpoint == nullptr) return nullptr;
    run_timers(*endpoint, world().events.now());
    if (outgoing_[host].empty()) take_burst(*endpoint, outgoing_[host]);
    settle(*endpoint);
    return outgoing_[host].empty() ? nullptr : &outgoing_[host].pop();
  }

  void receive(Packet& packet) override {
    Endpoint& endpoint = endpoint_of(packet.destination);
    hand_over(endpoint, packet, world().events.now());
    settle(endpoint);
  }

 private:
  transport::Config config_for(Host /*host*/) override { return config_; }
  void on_posted(Endpoint& endpoint) override { world().fabric.wake(endpoint.rank); }

  void handle(std::uint64_t host) override {
    Endpoint& endpoint = endpoint_of(static_cast<Rank>(host));
    if (!endpoint.alarm.rings(world().events.now())) return;
    run_timers(endpoint, world().events.now());
    settle(endpoint);
  }

  void settle(Endpoint& endpoint) {
    if (!outgoing_[endpoint.rank].empty() || endpoint.transport.wants_to_transmit())
      world().fabric.wake(endpoint.rank);
    // Until it has been served, its next deadline is always the next nanosecond.
    if (endpoint.transport.wants_to_transmit()) return;
    endpoint.alarm.wake_by(endpoint.transport.next_deadline(), world().events, *this, endpoint.rank);
  }

  transport::Config config_;
  std::vector<PacketQueue> outgoing_;  // by host
};

}  // namespace

std::unique_ptr<Stack> make_srd_nic_stack(const World& world) { return std::make_unique<SrdNicStack>(world); }

}  // namespace spindrift::sim
