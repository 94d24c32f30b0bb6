#pragma once

#include <cstdint>
#include <vector>

#include "sim/chance.h"
#include "sim/event_queue.h"
#include "sim/fabric/packet.h"
#include "sim/fabric/topology.h"

namespace spindrift::sim {

// The queues between which a port marks ever more packets.
struct MarkingRange {
  std::uint32_t min_bytes = UINT32_MAX;
  std::uint32_t max_bytes = UINT32_MAX;
};

// How a transport wants the switches set up.
struct SwitchRules {
  enum class FlowControl : std::uint8_t { kNone, kPause, kCredit };
  enum class Routing : std::uint8_t { kHashed, kByDestination, kLeastQueued };

  FlowControl flow_control = FlowControl::kNone;
  Routing routing = Routing::kHashed;
  std::uint32_t max_wire_bytes = 0;
  std::optional<std::uint32_t> pause_bytes;  // else as late as the buffer and `pause_by_bytes` allow
  std::uint32_t pause_by_bytes = UINT32_MAX;
  std::array<MarkingRange, 3> marking;  // by the tier of the link
  double mark_probability = 1;          // at the end of the range; above it, every packet is marked
  Nanos host_delay_ns = 0;              // on the way out, and again on the way in
};

// The hosts' side of the fabric.
class Nics {
 public:
  // The link is free. Null when the host has nothing to send; it then calls Fabric::wake() once it has.
  virtual Packet* next_packet(Host host) = 0;
  virtual void receive(Packet& packet) = 0;

 protected:
  ~Nics() = default;
};

struct FabricTotals {
  std::uint64_t packets = 0;  // that hosts sent
  std::uint64_t overflow_drops = 0;
  std::uint64_t fault_drops = 0;
  std::uint64_t marks = 0;
  std::uint64_t pauses = 0;
  Nanos paused_ns = 0;  // summed over ports
  std::uint32_t peak_queue_bytes = 0;
  double busiest_host_link_ns = 0;  // that it spent sending
  double busiest_uplink_ns = 0;
};

// Links and output-queued, store-and-forward switches. Without flow control each output port has a buffer
// that drops at the tail. With it, the buffer belongs to the port that the packet came in by.
class Fabric {
 public:
  struct LinkHealth {
    bool routed = true;
    bool stalled = false;  // of a host's link: its NIC neither sends nor takes in
    double gbps = 0;       // zero for its full speed
    Nanos added_delay_ns = 0;
    double loss = 0;
    std::uint32_t drop_every = 0;
  };

  Fabric(const Scenario& scenario, const SwitchRules& rules, EventQueue& events);

  void connect(Nics& nics) { nics_ = &nics; }
  const Topology& topology() const { return topology_; }
  const SwitchRules& rules() const { return rules_; }
  PacketPool& packets() { return packets_; }
  double host_bytes_per_ns() const { return full_gbps(0) / 8; }
  // Of the longest route while it is idle, for a full packet and a small answer.
  Nanos base_rtt_ns() const;

  // Never calls back.
  void wake(Host host) { serve_when_free(upward(host)); }
  void send_urgent(Host host, Packet& packet);
  void set_health(Link link, const LinkHealth& health);

  std::uint64_t packets_sent() const { return totals_.packets; }
  FabricTotals totals() const;
  // Ports that flow control keeps from sending.
  std::uint32_t blocked_ports() const;
  // What the uplinks of all switches carried, over what they would have if each were as busy as the busiest
  // of its switch. Nothing when none carried anything.
  std::optional<double> link_balance() const;

 private:
  struct alignas(64) Port {
    std::int64_t free_at_ps = 0;  // finer than the clock, so that rounding costs no bandwidth
    PacketQueue queue;
    PacketQueue urgent_queue;
    std::uint64_t sent_bytes = 0;
    float ps_per_byte = 0;
    std::uint32_t delay_ns = 0;  // of the link and of whatever is at its end
    std::uint32_t buffer_bytes = 0;
    std::uint32_t queued_bytes = 0;
    std::uint32_t held_bytes = 0;  // that it sent, and the other end still has
    std::uint32_t owed_bytes = 0;  // that it sent, and has had no credit back for
    std::uint8_t tier = 0;
    bool scheduled = false;
    bool blocked = false;
    bool pause_sent = false;
    bool faulty = false;
  };

  // Of a port, apart from what every packet needs.
  struct PortRecord {
    Nanos blocked_since = 0;
    std::uint32_t pause_bytes = 0;
    std::uint32_t packets_since_drop = 0;
  };

  double full_gbps(std::uint32_t tier) const;
  Nanos signal_delay_ns(PortId id) const;
  bool is_free(const Port& port) const { return port.free_at_ps / 1000 <= events_.now(); }

  void fetch_for_port(std::uint64_t id, int stage) const;
  void fetch_for_arrival(std::uint64_t address, int stage) const;

  void serve_when_free(PortId id);
  void on_port_free(std::uint64_t id);
  void serve(PortId id);
  Packet* take_from_queue(Port& port);
  void transmit(PortId id, Packet& packet);
  bool loses_packet(PortId id);

  void on_arrival(std::uint64_t address);
  void arrive_at_host(Packet& packet);
  std::uint32_t first_choice(const Packet& packet, Topology::Choices choices) const;
  std::optional<PortId> route(const Packet& packet) const;
  void drop(Packet& packet, std::uint64_t& counter);

  bool is_controlled(const Packet& packet) const {
    return rules_.flow_control != SwitchRules::FlowControl::kNone && !packet.urgent;
  }
  bool hold(const Packet& packet);
  void release(const Packet& packet);
  void signal(PortId id, std::uint32_t value);
  void on_signal(std::uint64_t port_and_value);
  void set_blocked(PortId id, bool blocked);

  Topology topology_;
  SwitchRules rules_;
  HostCosts host_costs_;
  EventQueue& events_;
  Random random_;
  Nics* nics_ = nullptr;
  PacketPool packets_;
  std::vector<Port> ports_;
  std::vector<PortRecord> records_;
  std::vector<LinkHealth> health_;
  std::vector<bool> unrouted_;
  std::uint32_t unrouted_links_ = 0;
  std::vector<PacketQueue> stalled_packets_;  // by host
  FabricTotals totals_;

  Callback<Fabric, &Fabric::on_port_free, &Fabric::fetch_for_port> port_free_{*this};
  Callback<Fabric, &Fabric::on_arrival, &Fabric::fetch_for_arrival> arrival_{*this};
  Callback<Fabric, &Fabric::on_signal> signal_{*this};
};

}  // namespace spindrift::sim
