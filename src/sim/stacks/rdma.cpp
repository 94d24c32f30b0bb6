// The reliable connection of the InfiniBand specification, which RoCEv2 carries over UDP.

#include "sim/stacks/connections.h"
#include "sim/stacks/rate_control.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kBaseTransportBytes = 12 + 4;  // with the invariant CRC
constexpr std::uint32_t kLocalRouteBytes = 8 + 2;      // with the variant CRC
constexpr std::uint32_t kAckExtensionBytes = 4;
constexpr std::uint32_t kTelemetryWireBytes = 42;
constexpr Sequence kPacketsPerAck = 8;
constexpr int kRdmaRetries = 7;

struct RdmaProfile {
  explicit RdmaProfile(const Scenario& scenario) {
    if (scenario.transport == TransportKind::kInfiniband) {
      framing_bytes = kLocalRouteBytes + kBaseTransportBytes;
      takes_any_order = scenario.infiniband.adaptive_routing;
      timeout_ns = scenario.infiniband.timeout_ns;
      return;
    }
    control = scenario.roce.control;
    telemetry = control == RoceOptions::Control::kHpcc;
    framing_bytes = kUdpFramingBytes + kBaseTransportBytes + (telemetry ? kTelemetryWireBytes : 0);
    restarts_message = scenario.roce.recovery == RoceOptions::Recovery::kGoBack0;
    acks_each_packet = telemetry || scenario.roce.window;
    timeout_ns = scenario.roce.timeout_ns;
  }

  RoceOptions::Control control = RoceOptions::Control::kNone;
  std::uint32_t framing_bytes = 0;
  Nanos timeout_ns = 0;
  bool telemetry = false;
  bool restarts_message = false;
  bool takes_any_order = false;  // a NIC that allows adaptive routing places packets as they come
  bool acks_each_packet = false;
};

struct RdmaHeader {
  enum class Kind : std::uint8_t { kData, kAck, kNak, kCongestion };

  std::uint32_t connection;
  Sequence sequence;  // of data, or the next that is expected
  Kind kind;
};

std::unique_ptr<RateControl> make_rate_control(const World& world) {
  const double line_rate = world.fabric.host_bytes_per_ns();
  switch (RdmaProfile(world.scenario).control) {
    case RoceOptions::Control::kDcqcn: {
      auto control = std::make_unique<Dcqcn>(
          line_rate, world.scenario.roce.window ? std::optional(world.fabric.base_rtt_ns()) : std::nullopt);
      // NCCL keeps its connections for the whole job. A new one would take some 10 ms to settle.
      if (world.scenario.workload.is_collective()) control->warm_up();
      return control;
    }
    case RoceOptions::Control::kHpcc:
      return std::make_unique<Hpcc>(line_rate, world.fabric.base_rtt_ns());
    default:
      return std::make_unique<RateControl>(line_rate);
  }
}

struct QueuePair : Connection {
  QueuePair(const World& world, std::uint32_t number, const Flow& flow, Random& random)
      : Connection(world, number, flow, random), control(make_rate_control(world)) {}

  // The sender's.
  std::unique_ptr<RateControl> control;
  Sequence next = 0;
  Sequence confirmed = 0;  // unlike the stream's count, it falls when a message starts over
  Sequence first_unsent = 0;
  double paced_until = 0;
  Nanos timeout_at = kNever;
  int retries = 0;

  // The receiver's.
  Sequence expected = 0;
  ReorderBuffer out_of_order;
  bool nak_sent = false;
  Nanos may_notify_at = 0;
};

class RdmaStack final : public Stack, EventHandler {
 public:
  explicit RdmaStack(const World& world) : world_(world), profile_(world.scenario), pairs_(world) {}

  void start(FlowId id) override {
    pairs_.add_flow(id, [&](QueuePair& pair) { schedule(pair); });
  }
  SendTotals totals() const override { return totals_; }

  Packet* next_packet(Host host) override {
    while (QueuePair* pair = pairs_.next_in_line(host)) {
      Packet* packet = may_send(*pair) && !is_paced(*pair) ? &send_data(*pair) : nullptr;
      schedule(*pair);
      if (packet != nullptr) return packet;
    }
    return nullptr;
  }

  void receive(Packet& packet) override {
    const RdmaHeader header = packet.header<RdmaHeader>(header_offset());
    QueuePair& pair = pairs_[header.connection];
    if (pair.stream.failed()) return;
    if (header.kind == RdmaHeader::Kind::kData) return receive_data(pair, header.sequence, packet);
    if (header.kind == RdmaHeader::Kind::kCongestion)
      return pair.control->note_congestion(world_.events.now());
    if (profile_.telemetry)
      pair.control->note_telemetry(packet.header<Telemetry>(), header.sequence, pair.next);
    receive_ack(pair, header);
  }

 private:
  std::size_t header_offset() const { return profile_.telemetry ? sizeof(Telemetry) : 0; }

  Packet& new_packet(const QueuePair& pair, RdmaHeader::Kind kind, Sequence sequence, std::uint32_t bytes) {
    Packet& packet = pairs_.new_packet(pair, kind == RdmaHeader::Kind::kData,
                                       header_offset() + sizeof(RdmaHeader), profile_.framing_bytes + bytes);
    if (profile_.telemetry) new (packet.headers()) Telemetry{};
    new (packet.headers() + header_offset()) RdmaHeader{pair.id, sequence, kind};
    return packet;
  }

  bool is_paced(const QueuePair& pair) const {
    return static_cast<Nanos>(pair.paced_until) > world_.events.now();
  }

  bool may_send(const QueuePair& pair) const {
    const double in_flight_bytes = real(pair.next - pair.confirmed) * world_.fabric.rules().max_wire_bytes;
    return !pair.stream.failed() && pair.next < pair.stream.end() &&
           in_flight_bytes < pair.control->window_bytes();
  }

  void schedule(QueuePair& pair) {
    Nanos wake_at = pair.timeout_at;
    if (may_send(pair)) {
      if (is_paced(pair)) {
        wake_at = std::min(wake_at, static_cast<Nanos>(pair.paced_until));
      } else if (pairs_.line_up(pair)) {
        world_.fabric.wake(pair.from);
      }
    }
    pair.alarm.wake_by(wake_at, world_.events, *this, pair.id);
  }

  Packet& send_data(QueuePair& pair) {
    const Nanos now = world_.events.now();
    const Sequence sequence = pair.next++;
    ++(sequence < pair.first_unsent ? totals_.retransmitted_packets : totals_.new_packets);
    pair.first_unsent = std::max(pair.first_unsent, pair.next);
    Packet& packet = new_packet(pair, RdmaHeader::Kind::kData, sequence, pair.stream.payload_bytes(sequence));
    packet.ecn_capable = profile_.control == RoceOptions::Control::kDcqcn;
    packet.has_telemetry = profile_.telemetry;

    pair.control->note_sent(now, packet.wire_bytes);
    // At the line rate the link itself keeps the pace.
    if (pair.control->rate() < world_.fabric.host_bytes_per_ns())
      pair.paced_until = std::max(pair.paced_until, real(now)) + packet.wire_bytes / pair.control->rate();
    if (pair.timeout_at == kNever) pair.timeout_at = now + profile_.timeout_ns;
    return packet;
  }

  void receive_data(QueuePair& pair, Sequence sequence, Packet& packet) {
    const Nanos now = world_.events.now();
    if (packet.marked && now >= pair.may_notify_at) {
      pair.may_notify_at = now + Dcqcn::kNotificationGapNs;
      answer(pair, RdmaHeader::Kind::kCongestion, packet);
    }
    const Sequence before = pair.expected;
    if (profile_.takes_any_order) {
      pair.out_of_order.add(sequence);
      pair.expected = pair.out_of_order.next_expected();
    } else if (sequence == pair.expected) {
      ++pair.expected;
      pair.nak_sent = false;
    } else if (sequence > pair.expected && !std::exchange(pair.nak_sent, true)) {
      if (profile_.restarts_message) pair.expected = pair.stream.message_start(pair.expected);
      return answer(pair, RdmaHeader::Kind::kNak, packet);
    }
    const bool advanced = pair.expected > before;
    if (sequence < before ||
        (advanced && (profile_.acks_each_packet || pair.expected > before + 1 ||
                      pair.expected % kPacketsPerAck == 0 || pair.stream.ends_message(sequence)))) {
      answer(pair, RdmaHeader::Kind::kAck, packet);
    }
    pair.stream.receive_up_to(pair.expected);
  }

  void answer(const QueuePair& pair, RdmaHeader::Kind kind, Packet& cause) {
    Packet& packet = new_packet(pair, kind, pair.expected, kAckExtensionBytes);
    if (profile_.telemetry) packet.header<Telemetry>() = cause.header<Telemetry>();
    packet.urgent = true;
    world_.fabric.send_urgent(pair.to, packet);
  }

  void receive_ack(QueuePair& pair, const RdmaHeader& header) {
    const bool nak = header.kind == RdmaHeader::Kind::kNak;
    if (!nak && header.sequence <= pair.confirmed) return;
    pair.confirmed = header.sequence;
    pair.next = nak ? header.sequence : std::max(pair.next, header.sequence);
    pair.retries = 0;
    pair.timeout_at = pair.confirmed < pair.next ? world_.events.now() + profile_.timeout_ns : kNever;
    pair.stream.acknowledge_up_to(pair.confirmed);
    schedule(pair);
  }

  void handle(std::uint64_t id) override {
    QueuePair& pair = pairs_[id];
    if (!pair.alarm.rings(world_.events.now())) return;
    if (pair.timeout_at <= world_.events.now()) {
      if (profile_.restarts_message) pair.confirmed = pair.stream.message_start(pair.confirmed);
      pair.next = pair.confirmed;
      pair.timeout_at = kNever;
      ++totals_.timeouts;
      if (++pair.retries > kRdmaRetries) pair.stream.fail();
    }
    schedule(pair);
  }

  World world_;
  RdmaProfile profile_;
  Connections<QueuePair> pairs_;
  SendTotals totals_;
};

}  // namespace

SwitchRules rdma_rules(const Scenario& scenario) {
  SwitchRules rules{.max_wire_bytes = scenario.payload_bytes + RdmaProfile(scenario).framing_bytes};
  if (scenario.transport == TransportKind::kInfiniband) {
    rules.flow_control = SwitchRules::FlowControl::kCredit;
    rules.routing = scenario.infiniband.adaptive_routing ? SwitchRules::Routing::kLeastQueued
                                                         : SwitchRules::Routing::kByDestination;
    return rules;
  }
  if (scenario.roce.pfc) rules.flow_control = SwitchRules::FlowControl::kPause;
  rules.pause_bytes = scenario.roce.pause_bytes;
  // A late pause gives congestion control its chance. Without one, pause at 15 packets, as htsim does.
  if (scenario.roce.control == RoceOptions::Control::kNone) rules.pause_by_bytes = 15 * rules.max_wire_bytes;
  // As HPCC's authors set DCQCN up (simulation/run.py in their repository).
  rules.marking = scaled_marking(scenario.shape, {100'000, 400'000}, 25);
  rules.mark_probability = 0.2;
  return rules;
}

std::unique_ptr<Stack> make_rdma_stack(const World& world) { return std::make_unique<RdmaStack>(world); }

}  // namespace spindrift::sim
