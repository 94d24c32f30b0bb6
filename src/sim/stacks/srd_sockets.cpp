// SRD over kernel sockets, with the provider's own settings.

#include <deque>

#include "sim/stacks/kernel.h"
#include "sim/stacks/srd.h"

namespace spindrift::sim {
namespace {

class SrdSocketStack final : public SrdStack, Kernel::Protocol {
 public:
  explicit SrdSocketStack(const World& world)
      : SrdStack(world),
        options_(world.scenario.srd),
        kernel_(world, *this, {options_.ranks, options_.socket_bytes, options_.nic_queue_bytes}) {
    for (Host host = 0; host < world.scenario.shape.hosts; ++host) local_hosts_.emplace_back(kernel_, host);
  }

  Packet* next_packet(Host host) override { return kernel_.next_packet(host); }
  void receive(Packet& packet) override { kernel_.receive(packet, destination_of(packet)); }
  SendTotals totals() const override { return kernel_.with_load(SrdStack::totals()); }

 private:
  class SimulatedHost final : public transport::LocalHost {
   public:
    SimulatedHost(const Kernel& kernel, Host host) : kernel_(kernel), host_(host) {}
    bool still_holds(std::uint8_t /*rail*/, Nanos sent_at) override {
      return kernel_.still_holds(host_, sent_at);
    }

   private:
    const Kernel& kernel_;
    Host host_;
  };

  transport::Config config_for(Host host) override {
    transport::Config config{.local_host = &local_hosts_[host],
                             .receive_buffer_bytes = options_.socket_bytes * 3 / 4};
    config.paths = options_.paths.value_or(config.paths);
    return config;
  }

  void on_posted(Endpoint& endpoint) override { kernel_.wake(endpoint.rank); }

  bool wants_to_send(Rank rank) override { return endpoint_of(rank).transport.wants_to_transmit(); }
  void send_burst(Rank rank, PacketQueue& burst) override { take_burst(endpoint_of(rank), burst); }
  void deliver(Rank rank, Packet& packet, Nanos arrived_at) override {
    hand_over(endpoint_of(rank), packet, arrived_at);
  }
  void poll_timers(Rank rank, Nanos read_up_to) override { run_timers(endpoint_of(rank), read_up_to); }
  Nanos next_deadline(Rank rank) override { return endpoint_of(rank).transport.next_deadline(); }

  SrdOptions options_;
  Kernel kernel_;
  std::deque<SimulatedHost> local_hosts_;
};

}  // namespace

std::unique_ptr<Stack> make_srd_socket_stack(const World& world) {
  return std::make_unique<SrdSocketStack>(world);
}

}  // namespace spindrift::sim
