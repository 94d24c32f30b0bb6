#include "sim/fabric/fabric.h"

#include <algorithm>

namespace spindrift::sim {

using FlowControl = SwitchRules::FlowControl;

Fabric::Fabric(const Scenario& scenario, const SwitchRules& rules, EventQueue& events)
    : topology_(scenario.shape),
      rules_(rules),
      host_costs_(scenario.host),
      events_(events),
      random_(random_for(Purpose::kFabric, scenario.seed)),
      ports_(2 * topology_.links()),
      records_(ports_.size()),
      health_(topology_.links()),
      unrouted_(topology_.links()),
      stalled_packets_(scenario.shape.hosts) {
  rules_.host_delay_ns += host_costs_.alpha_ns / 2;
  const auto& tiers = scenario.shape.tier;
  for (PortId id = 0; id < ports_.size(); ++id) {
    const std::uint32_t tier = topology_.tier_of(link_of(id));
    Nanos delay_ns = tiers[tier].link_delay_ns + (tier == 0 ? rules_.host_delay_ns : 0);
    if (!topology_.ends_at_host(id)) delay_ns += tiers[is_upward(id) ? tier : tier - 1].switch_delay_ns;

    Port& port = ports_[id];
    port.ps_per_byte = static_cast<float>(8000 / full_gbps(tier));
    port.tier = static_cast<std::uint8_t>(tier);
    port.delay_ns = static_cast<std::uint32_t>(delay_ns);
    port.buffer_bytes =
        is_upward(id) && tier > 0 ? tiers[tier - 1].up_buffer_bytes : tiers[tier].down_buffer_bytes;

    // Room for what is on its way when the pause is sent, and for what leaves before the pause comes.
    const double headroom_bytes =
        real(delay_ns + signal_delay_ns(id)) * full_gbps(tier) / 8 + 3 * real(rules_.max_wire_bytes);
    records_[id].pause_bytes = rules_.pause_bytes.value_or(static_cast<std::uint32_t>(std::clamp(
        port.buffer_bytes - headroom_bytes, real(rules_.max_wire_bytes), real(rules_.pause_by_bytes))));
  }
}

double Fabric::full_gbps(std::uint32_t tier) const {
  const double gbps = topology_.shape().tier[tier].gbps;
  return tier == 0 && host_costs_.beta_ns_per_byte > 0 ? std::min(gbps, 8 / host_costs_.beta_ns_per_byte)
                                                       : gbps;
}

Nanos Fabric::signal_delay_ns(PortId id) const {
  return topology_.shape().tier[topology_.tier_of(link_of(id))].link_delay_ns;
}

Nanos Fabric::base_rtt_ns() const {
  constexpr double kAnswerBytes = 100;
  const std::uint32_t top = topology_.tier_between(0, topology_.shape().hosts - 1);
  return 4 * rules_.host_delay_ns + std::llround(topology_.crossing_ns(top, rules_.max_wire_bytes) +
                                                 topology_.crossing_ns(top, kAnswerBytes));
}

void Fabric::set_health(Link link, const LinkHealth& health) {
  unrouted_links_ += static_cast<int>(!health.routed) - static_cast<int>(!health_[link].routed);
  unrouted_[link] = !health.routed;
  const Nanos longer_ns = health.added_delay_ns - health_[link].added_delay_ns;
  health_[link] = health;
  const double full = full_gbps(topology_.tier_of(link));
  for (const PortId id : {upward(link), downward(link)}) {
    ports_[id].ps_per_byte =
        static_cast<float>(8000 / (health.gbps > 0 ? std::min(health.gbps, full) : full));
    ports_[id].delay_ns = static_cast<std::uint32_t>(ports_[id].delay_ns + longer_ns);
    ports_[id].faulty = health.stalled || health.loss > 0 || health.drop_every > 0;
  }
  if (link >= topology_.shape().hosts || health.stalled) return;
  while (!stalled_packets_[link].empty()) {
    Packet& packet = stalled_packets_[link].pop();
    release(packet);
    nics_->receive(packet);
    packets_.destroy(packet);
  }
  wake(link);
}

void Fabric::fetch_for_port(std::uint64_t id, int stage) const {
  const Port& port = ports_[id];
  if (stage == 0) {
    __builtin_prefetch(&port);
  } else if (const Packet* last = port.queue.last()) {
    __builtin_prefetch(stage == 1 ? last : last->next);
  }
}

void Fabric::fetch_for_arrival(std::uint64_t address, int stage) const {
  auto& packet = *reinterpret_cast<Packet*>(address);
  if (stage == 0) return __builtin_prefetch(&packet);
  if (topology_.ends_at_host(packet.port)) {
    if (stage > 1) return;
    __builtin_prefetch(&ports_[packet.port]);
    __builtin_prefetch(packet.headers() + packet.header_bytes - 1);
  } else if (stage == 1) {
    const Topology::Choices choices = topology_.next(packet.port, packet.destination);
    packet.likely_port = choices[first_choice(packet, choices)];
    __builtin_prefetch(&ports_[packet.likely_port]);
  } else {
    __builtin_prefetch(ports_[packet.likely_port].queue.last());
  }
}

void Fabric::serve_when_free(PortId id) {
  Port& port = ports_[id];
  if (!std::exchange(port.scheduled, true)) events_.schedule(port.free_at_ps / 1000, port_free_, id);
}

void Fabric::on_port_free(std::uint64_t id) {
  ports_[id].scheduled = false;
  serve(static_cast<PortId>(id));
}

void Fabric::serve(PortId id) {
  Port& port = ports_[id];
  const bool of_host = topology_.starts_at_host(id);
  if (of_host && port.faulty && health_[link_of(id)].stalled) return;
  Packet* packet = take_from_queue(port);
  if (packet == nullptr && of_host && !port.blocked) {
    port.scheduled = true;  // against a wake() from inside, which would come before the packet has left
    packet = nics_->next_packet(link_of(id));
    port.scheduled = false;
  }
  if (packet == nullptr) return;
  totals_.packets += of_host ? 1 : 0;
  transmit(id, *packet);
  if (of_host || !port.urgent_queue.empty() || (!port.queue.empty() && !port.blocked)) serve_when_free(id);
}

void Fabric::send_urgent(Host host, Packet& packet) {
  ports_[upward(host)].urgent_queue.push(packet);
  wake(host);
}

// Marks by the queue that a packet leaves behind, which is fresher news than the one that it joined.
Packet* Fabric::take_from_queue(Port& port) {
  if (!port.urgent_queue.empty()) return &port.urgent_queue.pop();
  if (port.blocked || port.queue.empty()) return nullptr;
  Packet& packet = port.queue.pop();
  port.queued_bytes -= packet.wire_bytes;
  if (is_controlled(packet)) release(packet);

  const MarkingRange& range = rules_.marking[port.tier];
  if (packet.ecn_capable && !packet.marked && port.queued_bytes > range.min_bytes) {
    packet.marked = port.queued_bytes >= range.max_bytes ||
                    random_.chance(rules_.mark_probability * (port.queued_bytes - range.min_bytes) /
                                   (range.max_bytes - range.min_bytes));
    totals_.marks += packet.marked ? 1 : 0;
  }
  if (packet.has_telemetry) {
    auto& telemetry = packet.header<Telemetry>();
    telemetry.hops[telemetry.count++] = {events_.now(), port.sent_bytes, port.queued_bytes,
                                         1000 / port.ps_per_byte};
  }
  return &packet;
}

void Fabric::transmit(PortId id, Packet& packet) {
  Port& port = ports_[id];
  port.free_at_ps = std::max(port.free_at_ps, 1000 * events_.now()) +
                    static_cast<std::int64_t>(real(port.ps_per_byte) * packet.wire_bytes);
  port.sent_bytes += packet.wire_bytes;
  if (port.faulty && loses_packet(id)) return drop(packet, totals_.fault_drops);
  if (rules_.flow_control == FlowControl::kCredit && !packet.urgent) {
    port.owed_bytes += packet.wire_bytes;
    set_blocked(id, port.owed_bytes + rules_.max_wire_bytes > port.buffer_bytes);
  }
  packet.port = id;
  events_.schedule((port.free_at_ps + 999) / 1000 + port.delay_ns, arrival_,
                   reinterpret_cast<std::uintptr_t>(&packet));
}

bool Fabric::loses_packet(PortId id) {
  const LinkHealth& health = health_[link_of(id)];
  if (health.drop_every > 0 && ++records_[id].packets_since_drop >= health.drop_every) {
    records_[id].packets_since_drop = 0;
    return true;
  }
  return random_.chance(health.loss);
}

void Fabric::on_arrival(std::uint64_t address) {
  Packet& packet = *reinterpret_cast<Packet*>(address);
  if (topology_.ends_at_host(packet.port)) return arrive_at_host(packet);

  if (is_controlled(packet) && !hold(packet)) return drop(packet, totals_.overflow_drops);
  const std::optional<PortId> id = route(packet);
  if (!id) {
    if (is_controlled(packet)) release(packet);
    return drop(packet, totals_.fault_drops);
  }
  Port& port = ports_[*id];
  if (packet.urgent) {
    port.urgent_queue.push(packet);
  } else if (is_controlled(packet) || port.queued_bytes + packet.wire_bytes <= port.buffer_bytes) {
    port.queue.push(packet);
    port.queued_bytes += packet.wire_bytes;
    totals_.peak_queue_bytes = std::max(totals_.peak_queue_bytes, port.queued_bytes);
  } else {
    return drop(packet, totals_.overflow_drops);
  }
  if (!port.scheduled) is_free(port) ? serve(*id) : serve_when_free(*id);
}

void Fabric::arrive_at_host(Packet& packet) {
  if (ports_[packet.port].faulty && health_[packet.destination].stalled) {
    if (packet.urgent || !hold(packet)) return drop(packet, totals_.fault_drops);
    stalled_packets_[packet.destination].push(packet);
    return;
  }
  if (rules_.flow_control == FlowControl::kCredit && !packet.urgent) signal(packet.port, packet.wire_bytes);
  nics_->receive(packet);
  packets_.destroy(packet);
}

std::uint32_t Fabric::first_choice(const Packet& packet, Topology::Choices choices) const {
  if (rules_.routing == SwitchRules::Routing::kByDestination) {
    const bool at_leaf = topology_.starts_at_host(packet.port);
    return packet.destination / (at_leaf ? 1 : topology_.shape().leaf_uplinks) % choices.count;
  }
  // Each switch hashes in its own way, or the choice at one tier would settle that at the next.
  return Random(std::uint64_t{packet.entropy} << 32 | choices.first).below(choices.count);
}

std::optional<PortId> Fabric::route(const Packet& packet) const {
  const Topology::Choices choices = topology_.next(packet.port, packet.destination);
  if (choices.count == 1 && unrouted_links_ == 0) return choices.first;

  const std::uint32_t start = first_choice(packet, choices);
  const auto backlog_ps = [&](PortId id) {
    const Port& port = ports_[id];
    return real(port.queued_bytes + port.owed_bytes) * port.ps_per_byte +
           real(std::max<std::int64_t>(port.free_at_ps - 1000 * events_.now(), 0));
  };
  const auto usable = [&](PortId id) {
    return unrouted_links_ == 0 || topology_.reaches(id, packet.destination, unrouted_);
  };

  const bool adaptive = rules_.routing == SwitchRules::Routing::kLeastQueued;
  if (!adaptive && usable(choices[start])) return choices[start];
  std::optional<PortId> best;
  std::uint32_t candidates = 0;
  Random hash(~(std::uint64_t{packet.entropy} << 32 | choices.first));
  for (std::uint32_t step = 0; step < choices.count; ++step) {
    const PortId id = choices[(start + step) % choices.count];
    if (!usable(id)) continue;
    // What would have taken a withdrawn route is spread evenly over the others.
    if (!best || (adaptive ? backlog_ps(id) < backlog_ps(*best) : hash.below(candidates + 1) == 0)) best = id;
    ++candidates;
  }
  return best;
}

void Fabric::drop(Packet& packet, std::uint64_t& counter) {
  ++counter;
  packets_.destroy(packet);
}

// Charges the packet to the port that it came by. False when that port's buffer is full.
bool Fabric::hold(const Packet& packet) {
  Port& port = ports_[packet.port];
  if (port.held_bytes + packet.wire_bytes > port.buffer_bytes) return false;
  port.held_bytes += packet.wire_bytes;
  if (rules_.flow_control == FlowControl::kPause && !port.pause_sent &&
      port.held_bytes >= records_[packet.port].pause_bytes) {
    port.pause_sent = true;
    ++totals_.pauses;
    signal(packet.port, 1);
  }
  return true;
}

void Fabric::release(const Packet& packet) {
  Port& port = ports_[packet.port];
  port.held_bytes -= packet.wire_bytes;
  if (rules_.flow_control == FlowControl::kCredit) {
    signal(packet.port, packet.wire_bytes);
  } else if (port.pause_sent && (port.held_bytes == 0 || port.held_bytes + 2 * rules_.max_wire_bytes <=
                                                             records_[packet.port].pause_bytes)) {
    port.pause_sent = false;
    signal(packet.port, 0);
  }
}

// `value` is the bytes credited, or whether to pause.
void Fabric::signal(PortId id, std::uint32_t value) {
  events_.schedule(events_.now() + signal_delay_ns(id), signal_, std::uint64_t{id} << 32 | value);
}

void Fabric::on_signal(std::uint64_t port_and_value) {
  const auto id = static_cast<PortId>(port_and_value >> 32);
  const auto value = static_cast<std::uint32_t>(port_and_value);
  if (rules_.flow_control == FlowControl::kPause) return set_blocked(id, value != 0);
  Port& port = ports_[id];
  port.owed_bytes -= value;
  set_blocked(id, port.owed_bytes + rules_.max_wire_bytes > port.buffer_bytes);
}

void Fabric::set_blocked(PortId id, bool blocked) {
  if (std::exchange(ports_[id].blocked, blocked) == blocked) return;
  if (blocked) {
    records_[id].blocked_since = events_.now();
  } else {
    totals_.paused_ns += events_.now() - records_[id].blocked_since;
    serve_when_free(id);
  }
}

FabricTotals Fabric::totals() const {
  FabricTotals totals = totals_;
  for (PortId id = 0; id < ports_.size(); ++id) {
    if (ports_[id].blocked) totals.paused_ns += events_.now() - records_[id].blocked_since;
    double& busiest_ns = ports_[id].tier == 0 ? totals.busiest_host_link_ns : totals.busiest_uplink_ns;
    busiest_ns = std::max(busiest_ns, real(ports_[id].sent_bytes) * ports_[id].ps_per_byte / 1000);
  }
  return totals;
}

std::uint32_t Fabric::blocked_ports() const {
  return static_cast<std::uint32_t>(std::ranges::count(ports_, true, &Port::blocked));
}

std::optional<double> Fabric::link_balance() const {
  const Shape& shape = topology_.shape();
  double carried_bytes = 0;
  double level_bytes = 0;
  for (Link first = shape.hosts; first < topology_.links();) {
    const std::uint32_t count = topology_.tier_of(first) == 1 ? shape.leaf_uplinks : shape.spine_uplinks;
    std::uint64_t most_bytes = 0;
    for (const Link end = first + count; first < end; ++first) {
      carried_bytes += real(ports_[upward(first)].sent_bytes);
      most_bytes = std::max(most_bytes, ports_[upward(first)].sent_bytes);
    }
    level_bytes += real(most_bytes) * count;
  }
  if (level_bytes == 0) return std::nullopt;
  return carried_bytes / level_bytes;
}

}  // namespace spindrift::sim
