// TCP on established connections: SACK (RFC 2018), loss by order of transmission and a tail probe
// (RFC 8985), and the retransmission timer of RFC 6298.

#include <algorithm>

#include "sim/stacks/connections.h"
#include "sim/stacks/tcp_window.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kTcpFramingBytes = kIpFramingBytes + 32;
// These are Linux's.
constexpr std::uint32_t kReceiveWindowBytes = 6 << 20;
constexpr Nanos kProbeSlackNs = 2 * kMillisecond;
constexpr Nanos kMaxRtoNs = 120 * kSecond;
constexpr int kTcpRetries = 15;

struct TcpHeader {
  std::uint32_t connection;
  Sequence sequence;
  std::uint32_t transmission;  // an ACK echoes these three
  bool is_ack;
  bool echoes_mark;
  Nanos sent_at;
  Sequence next_expected;
  Sequence block_first;  // of the SACK block that holds `sequence`
};

struct TcpConnection : Connection {
  enum class State : std::uint8_t { kInFlight, kLost, kDelivered };

  struct Segment {
    std::uint32_t transmission = 0;
    State state = State::kInFlight;
  };

  struct Transmission {
    Sequence sequence = 0;
    std::uint32_t number = 0;
  };

  TcpConnection(const World& world, std::uint32_t number, const Flow& flow, Random& random)
      : Connection(world, number, flow, random),
        window(world.scenario.tcp.control),
        smooth_rtt_ns(world.fabric.base_rtt_ns()),
        rtt_variation_ns(smooth_rtt_ns / 2) {}

  Sequence next() const { return first + static_cast<Sequence>(segments.size()); }
  Segment* find(Sequence sequence) { return sequence >= first ? &segments[sequence - first] : nullptr; }

  TcpWindow window;
  Sequence first = 0;  // of `segments`, which runs up to the next new one
  Ring<Segment> segments;
  Ring<Transmission> transmissions;
  Ring<Sequence> lost;
  std::uint32_t transmitted = 0;
  std::uint32_t in_flight = 0;
  Sequence recovery_end = 0;
  Sequence reduction_end = 0;
  Sequence round_end = 0;
  Sequence limited_until = 0;  // the window was full when the segments before this were out
  Nanos smooth_rtt_ns;
  Nanos rtt_variation_ns;
  Nanos timeout_at = kNever;
  Nanos probe_at = kNever;
  bool probe_due = false;
  int timeouts = 0;

  ReorderBuffer received;
};

class TcpStack final : public Stack, EventHandler {
 public:
  explicit TcpStack(const World& world)
      : world_(world), connections_(world), acks_(world.scenario.shape.hosts) {}

  void start(FlowId id) override { connections_.line_up(connections_.add_flow(id)); }
  SendTotals totals() const override { return totals_; }

  Packet* next_packet(Host host) override {
    if (!acks_[host].empty()) return &acks_[host].pop();
    while (TcpConnection* connection = connections_.next_in_line(host)) {
      if (const std::optional<Sequence> sequence = choose(*connection)) return &send(*connection, *sequence);
    }
    return nullptr;
  }

  void receive(Packet& packet) override {
    const auto& header = packet.header<TcpHeader>();
    TcpConnection& connection = connections_[header.connection];
    if (connection.stream.failed()) return;
    header.is_ack ? receive_ack(connection, header) : receive_data(connection, header, packet.marked);
  }

 private:
  using State = TcpConnection::State;

  std::optional<Sequence> choose(TcpConnection& connection) const {
    if (connection.stream.failed()) return std::nullopt;
    if (std::exchange(connection.probe_due, false) && !connection.segments.empty())
      return connection.next() - 1;
    if (connection.in_flight + 1 > connection.window.segments()) {
      connection.limited_until = connection.next();
      return std::nullopt;
    }
    while (!connection.lost.empty()) {
      const Sequence sequence = connection.lost.pop_front();
      const auto* segment = connection.find(sequence);
      if (segment != nullptr && segment->state == State::kLost) return sequence;
    }
    if (connection.next() == connection.stream.end() ||
        connection.segments.size() * world_.scenario.payload_bytes >= kReceiveWindowBytes) {
      return std::nullopt;
    }
    return connection.next();
  }

  Packet& send(TcpConnection& connection, Sequence sequence) {
    const bool is_new = sequence == connection.next();
    ++(is_new ? totals_.new_packets : totals_.resent_packets);
    if (is_new) connection.segments.push_back({.state = State::kLost});
    TcpConnection::Segment& segment = *connection.find(sequence);
    if (segment.state == State::kLost) {
      segment.state = State::kInFlight;
      ++connection.in_flight;
    }
    segment.transmission = ++connection.transmitted;
    connection.transmissions.push_back({sequence, segment.transmission});
    if (connection.timeout_at == kNever) restart_timers(connection);
    connections_.line_up(connection);

    Packet& packet = connections_.new_packet(connection, true, sizeof(TcpHeader),
                                             kTcpFramingBytes + connection.stream.payload_bytes(sequence));
    packet.ecn_capable = world_.scenario.tcp.control == TcpOptions::Control::kDctcp;
    new (packet.headers()) TcpHeader{.connection = connection.id,
                                     .sequence = sequence,
                                     .transmission = segment.transmission,
                                     .sent_at = world_.events.now()};
    return packet;
  }

  void receive_data(TcpConnection& connection, TcpHeader header, bool marked) {
    header.is_ack = true;
    header.echoes_mark = marked;
    header.block_first = connection.received.add(header.sequence).first;
    header.next_expected = connection.received.next_expected();
    Packet& ack = connections_.new_packet(connection, false, sizeof(TcpHeader), kTcpFramingBytes);
    new (ack.headers()) TcpHeader(header);
    acks_[connection.to].push(ack);
    world_.fabric.wake(connection.to);
    connection.stream.receive_up_to(header.next_expected);
  }

  void receive_ack(TcpConnection& connection, const TcpHeader& ack) {
    const Nanos error_ns = world_.events.now() - ack.sent_at - connection.smooth_rtt_ns;
    connection.rtt_variation_ns += (std::abs(error_ns) - connection.rtt_variation_ns) / 4;
    connection.smooth_rtt_ns += error_ns / 8;

    const bool advances = ack.next_expected > connection.first;
    const std::uint32_t delivered = mark_delivered(connection, ack);
    // A connection keeps to one path, so whatever left before this segment and has not come is lost.
    const bool found_loss = mark_lost(connection, ack.transmission);
    adjust_window(connection, ack, delivered, found_loss);
    if (advances) {
      connection.timeouts = 0;
      restart_timers(connection);
    }
    connections_.line_up(connection);
    connection.stream.acknowledge_up_to(connection.first);
  }

  static std::uint32_t mark_delivered(TcpConnection& connection, const TcpHeader& ack) {
    std::uint32_t delivered = 0;
    const auto deliver = [&](TcpConnection::Segment& segment) {
      const State before = std::exchange(segment.state, State::kDelivered);
      connection.in_flight -= before == State::kInFlight ? 1 : 0;
      delivered += before != State::kDelivered ? 1 : 0;
      return before != State::kDelivered;
    };
    for (; connection.first < ack.next_expected; ++connection.first) {
      deliver(connection.segments.front());
      connection.segments.pop_front();
    }
    for (Sequence end = ack.sequence + 1; end > std::max(ack.block_first, connection.first); --end) {
      if (!deliver(*connection.find(end - 1))) break;
    }
    return delivered;
  }

  static bool mark_lost(TcpConnection& connection, std::uint32_t before_transmission) {
    bool found = false;
    while (!connection.transmissions.empty() &&
           connection.transmissions.front().number < before_transmission) {
      const auto [sequence, number] = connection.transmissions.pop_front();
      TcpConnection::Segment* segment = connection.find(sequence);
      if (segment == nullptr || segment->state != State::kInFlight || segment->transmission != number)
        continue;
      segment->state = State::kLost;
      --connection.in_flight;
      connection.lost.push_back(sequence);
      found = true;
    }
    return found;
  }

  void adjust_window(TcpConnection& connection, const TcpHeader& ack, std::uint32_t delivered,
                     bool found_loss) {
    TcpWindow& window = connection.window;
    window.note_delivered(delivered, ack.echoes_mark);
    if (connection.first > connection.round_end) {
      window.end_round();
      connection.round_end = connection.next();
    }
    if (found_loss && connection.first >= connection.recovery_end) {
      window.shrink_for_loss();
      connection.recovery_end = connection.reduction_end = connection.next();
    } else if (connection.first < connection.reduction_end) {
      return;
    } else if (ack.echoes_mark) {
      window.shrink_for_marks();
      connection.reduction_end = connection.next();
    } else if (connection.first <= connection.limited_until) {
      window.grow(delivered, world_.events.now(), connection.smooth_rtt_ns);
    }
  }

  void restart_timers(TcpConnection& connection) {
    connection.timeout_at = connection.probe_at = kNever;
    if (connection.segments.empty()) return;
    const Nanos now = world_.events.now();
    const Nanos rto_ns =
        std::max(world_.scenario.tcp.min_rto_ns, connection.smooth_rtt_ns + 4 * connection.rtt_variation_ns);
    connection.timeout_at = now + std::min(std::min(rto_ns, kMaxRtoNs) << connection.timeouts, kMaxRtoNs);
    if (connection.first >= connection.recovery_end)
      connection.probe_at = now + 2 * connection.smooth_rtt_ns + kProbeSlackNs;
    set_alarm(connection);
  }

  void set_alarm(TcpConnection& connection) {
    connection.alarm.wake_by(std::min(connection.timeout_at, connection.probe_at), world_.events, *this,
                             connection.id);
  }

  void handle(std::uint64_t id) override {
    TcpConnection& connection = connections_[id];
    const Nanos now = world_.events.now();
    if (!connection.alarm.rings(now)) return;
    if (connection.timeout_at <= now) {
      if (connection.timeouts == kTcpRetries) return connection.stream.fail();
      time_out(connection);
    } else if (connection.probe_at <= now) {
      connection.probe_at = kNever;
      connection.probe_due = true;
      connections_.line_up(connection);
    }
    set_alarm(connection);
  }

  void time_out(TcpConnection& connection) {
    if (connection.timeouts++ == 0) connection.window.shrink_for_loss();
    connection.window.collapse();
    mark_lost(connection, connection.transmitted + 1);
    // The oldest goes first, since only its ACK restarts the timer.
    connection.lost = {};
    for (Sequence sequence = connection.first; sequence < connection.next(); ++sequence)
      connection.lost.push_back(sequence);
    connection.recovery_end = connection.next();
    connection.reduction_end = connection.first;  // slow start begins at once
    restart_timers(connection);
    connections_.line_up(connection);
  }

  World world_;
  Connections<TcpConnection> connections_;
  std::vector<PacketQueue> acks_;  // by host
  SendTotals totals_;
};

}  // namespace

SwitchRules tcp_rules(const Scenario& scenario) {
  constexpr std::uint32_t kDctcpThresholdBytes = 100'000;
  return {.max_wire_bytes = scenario.payload_bytes + kTcpFramingBytes,
          .mark_min_bytes = kDctcpThresholdBytes,
          .mark_max_bytes = kDctcpThresholdBytes,
          .host_delay_ns = scenario.tcp.kernel_delay_ns};
}

std::unique_ptr<Stack> make_tcp_stack(const World& world) { return std::make_unique<TcpStack>(world); }

}  // namespace spindrift::sim
