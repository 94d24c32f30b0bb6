#pragma once

#include <vector>

#include "base/ring.h"
#include "sim/stacks/stack.h"

namespace spindrift::sim {

// The hosts of a stack in software, so that all such stacks pay alike. A NIC's ranks share its queue and its
// interrupts. Each has a socket buffer, and a core on which reads and sends take turns and take time.
class Kernel final : EventHandler {
 public:
  // Numbered NIC by NIC.
  using Rank = std::uint32_t;

  class Protocol {
   public:
    virtual bool wants_to_send(Rank rank) = 0;
    // What one system call sends. It may be nothing after all.
    virtual void send_burst(Rank rank, PacketQueue& burst) = 0;
    virtual void deliver(Rank rank, Packet& packet, Nanos arrived_at) = 0;
    // For timers that the rank polls. Every packet that came before `read_up_to` has been delivered.
    virtual void poll_timers(Rank /*rank*/, Nanos /*read_up_to*/) {}
    virtual Nanos next_deadline(Rank /*rank*/) { return kNever; }

   protected:
    ~Protocol() = default;
  };

  struct Limits {
    std::uint32_t ranks_per_nic = 1;
    std::uint64_t socket_bytes = UINT64_MAX;
    std::uint64_t nic_queue_bytes = UINT64_MAX;
  };

  Kernel(const World& world, Protocol& protocol, const Limits& limits);

  // The rank may have something to send. Never calls back.
  void wake(Rank rank) { wake_by(rank, world_.events.now()); }
  Packet* next_packet(Host host);
  void receive(Packet& packet, Rank rank);

  std::size_t queued_bytes(Host host) const { return nics_[host].outgoing_bytes; }
  // Whether a packet that was sent by then has yet to leave.
  bool still_holds(Host host, Nanos sent_at) const {
    return !nics_[host].outgoing.empty() && nics_[host].outgoing[0].since <= sent_at;
  }
  SendTotals with_load(SendTotals totals) const;

 private:
  struct Waiting {
    Packet* packet = nullptr;
    Nanos since = 0;
  };

  struct Unannounced {
    Packet* packet = nullptr;
    Rank rank = 0;
  };

  struct Nic {
    Ring<Waiting> outgoing;
    std::size_t outgoing_bytes = 0;
    Ring<Unannounced> unannounced;  // until the next interrupt
  };

  struct Core {
    Ring<Waiting> socket;
    std::size_t socket_bytes = 0;
    Alarm alarm;
    Nanos worked_ns = 0;
    bool read_last = false;

    // A call takes effect when it ends.
    Nanos call_began_at = 0;
    Nanos busy_until = 0;
    PacketQueue sending;
    std::size_t reading = 0;  // the first packets of `socket`
  };

  void wake_by(Rank rank, Nanos at);
  void on_interrupt(std::uint64_t host);
  void enter_socket(Packet& packet, Rank rank);

  void handle(std::uint64_t number) override;
  void begin_send(Rank rank);
  void begin_read(Core& core);
  void charge(Core& core, std::size_t packets, std::size_t bytes) const;
  void end_call(Rank rank);

  World world_;
  Protocol& protocol_;
  KernelCosts costs_;
  Limits limits_;
  std::vector<Nic> nics_;
  std::vector<Core> cores_;  // by rank
  Callback<Kernel, &Kernel::on_interrupt> interrupt_{*this};
};

}  // namespace spindrift::sim
