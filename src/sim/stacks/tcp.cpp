// TCP on established connections: SACK (RFC 2018), loss by order of transmission and a tail probe
// (RFC 8985), and the retransmission timer of RFC 6298.

#include <algorithm>

#include "sim/stacks/bbr.h"
#include "sim/stacks/connections.h"
#include "sim/stacks/kernel.h"
#include "sim/stacks/tcp_window.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kTcpFramingBytes = kIpFramingBytes + 32;
// These are Linux's.
constexpr std::uint32_t kOffloadBytes = 64 * kKiB;  // that leave in one call, or are merged under one ACK
constexpr std::size_t kSmallQueueBytes = 2 * kOffloadBytes;  // that may wait in the host's own NIC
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
  Bbr::Stamp stamp;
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
        rtt_variation_ns(smooth_rtt_ns / 2) {
    if (world.scenario.tcp.control == TcpOptions::Control::kBbr)
      bbr = std::make_unique<Bbr>(smooth_rtt_ns, kOffloadBytes / world.scenario.payload_bytes, entropy);
  }

  Sequence next() const { return first + static_cast<Sequence>(segments.size()); }
  Segment* find(Sequence sequence) { return sequence >= first ? &segments[sequence - first] : nullptr; }

  TcpWindow window;
  std::unique_ptr<Bbr> bbr;  // in its place
  Nanos paced_until = 0;
  Nanos resumes_at = kNever;  // while the pace holds it back
  Sequence first = 0;         // of `segments`, which runs up to the next new one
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

class TcpStack final : public Stack, Kernel::Protocol, EventHandler {
 public:
  explicit TcpStack(const World& world)
      : world_(world),
        offload_segments_(kOffloadBytes / world.scenario.payload_bytes),
        kernel_(world, *this, {}),
        connections_(world),
        acks_(world.scenario.shape.hosts) {}

  void start(FlowId id) override {
    connections_.add_flow(id, [&](TcpConnection& connection) { line_up(connection); });
  }

  SendTotals totals() const override { return kernel_.with_load(totals_); }

  Packet* next_packet(Host host) override {
    const bool was_full = !has_room(host);
    Packet* packet = kernel_.next_packet(host);
    if (was_full && has_room(host)) kernel_.wake(host);
    return packet;
  }

  void receive(Packet& packet) override { kernel_.receive(packet, packet.destination); }

 private:
  using State = TcpConnection::State;

  struct PendingAck {
    TcpHeader header{};
    std::uint32_t segments = 1;
  };

  void line_up(TcpConnection& connection) {
    if (connections_.line_up(connection)) kernel_.wake(connection.from);
  }

  bool has_room(Host host) const { return kernel_.queued_bytes(host) < kSmallQueueBytes; }

  bool wants_to_send(Kernel::Rank host) override {
    return !acks_[host].empty() || (connections_.has_line(host) && has_room(host));
  }

  void send_burst(Kernel::Rank host, PacketQueue& burst) override {
    for (const PendingAck& ack : acks_[host]) {
      Packet& packet = connections_.new_packet(connections_[ack.header.connection], false, sizeof(TcpHeader),
                                               kTcpFramingBytes);
      new (packet.headers()) TcpHeader(ack.header);
      burst.push(packet);
    }
    acks_[host].clear();
    if (!connections_.has_line(host) || !has_room(host)) return;
    TcpConnection& connection = *connections_.next_in_line(host);
    const Nanos now = world_.events.now();
    if (connection.paced_until > now) {
      connection.resumes_at = connection.paced_until;
      return set_alarm(connection);
    }
    connection.paced_until = now;
    for (std::uint32_t left = connection.bbr ? connection.bbr->burst_segments() : offload_segments_; left > 0;
         --left) {
      const std::optional<Sequence> sequence = choose(connection);
      if (!sequence) return;
      burst.push(send(connection, *sequence));
      if (connection.bbr) connection.paced_until += std::llround(1 / connection.bbr->pacing_rate());
    }
    line_up(connection);
  }

  void deliver(Kernel::Rank /*host*/, Packet& packet, Nanos /*arrived_at*/) override {
    const auto& header = packet.header<TcpHeader>();
    TcpConnection& connection = connections_[header.connection];
    if (connection.stream.failed()) return;
    header.is_ack ? receive_ack(connection, header) : receive_data(connection, header, packet.marked);
  }

  std::optional<Sequence> choose(TcpConnection& connection) const {
    if (connection.stream.failed()) return std::nullopt;
    if (std::exchange(connection.probe_due, false) && !connection.segments.empty())
      return connection.next() - 1;
    if (connection.in_flight + 1 >
        (connection.bbr ? connection.bbr->segments() : connection.window.segments())) {
      connection.limited_until = connection.next();
      return std::nullopt;
    }
    while (!connection.lost.empty()) {
      const Sequence sequence = connection.lost.pop_front();
      const auto* segment = connection.find(sequence);
      if (segment != nullptr && segment->state == State::kLost) return sequence;
    }
    if (connection.bbr && connection.next() == connection.stream.end())
      connection.bbr->note_idle(connection.in_flight);
    if (connection.next() == connection.stream.end() ||
        connection.segments.size() * world_.scenario.payload_bytes >= world_.scenario.tcp.window_bytes) {
      return std::nullopt;
    }
    return connection.next();
  }

  Packet& send(TcpConnection& connection, Sequence sequence) {
    const Bbr::Stamp stamp =
        connection.bbr ? connection.bbr->stamp(world_.events.now(), connection.in_flight) : Bbr::Stamp();
    const bool is_new = sequence == connection.next();
    ++(is_new ? totals_.new_packets : totals_.retransmitted_packets);
    if (is_new) connection.segments.push_back({.state = State::kLost});
    TcpConnection::Segment& segment = *connection.find(sequence);
    if (segment.state == State::kLost) {
      segment.state = State::kInFlight;
      ++connection.in_flight;
    }
    segment.transmission = ++connection.transmitted;
    connection.transmissions.push_back({sequence, segment.transmission});
    if (connection.timeout_at == kNever) restart_timers(connection);

    Packet& packet = connections_.new_packet(connection, true, sizeof(TcpHeader),
                                             kTcpFramingBytes + connection.stream.payload_bytes(sequence));
    packet.ecn_capable = world_.scenario.tcp.control == TcpOptions::Control::kDctcp;
    new (packet.headers()) TcpHeader{.connection = connection.id,
                                     .sequence = sequence,
                                     .transmission = segment.transmission,
                                     .sent_at = world_.events.now(),
                                     .stamp = stamp};
    return packet;
  }

  // Receive offload merges such segments.
  static bool continues(const TcpHeader& before, const TcpHeader& header) {
    return header.connection == before.connection && header.sequence == before.sequence + 1 &&
           header.echoes_mark == before.echoes_mark;
  }

  void receive_data(TcpConnection& connection, TcpHeader header, bool marked) {
    header.is_ack = true;
    header.echoes_mark = marked;
    header.block_first = connection.received.add(header.sequence).first;
    header.next_expected = connection.received.next_expected();
    std::vector<PendingAck>& acks = acks_[connection.to];
    if (!acks.empty() && acks.back().segments < offload_segments_ && continues(acks.back().header, header)) {
      acks.back() = {header, acks.back().segments + 1};
    } else {
      acks.push_back({header});
    }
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
    connection.bbr ? adjust_bbr(connection, ack, delivered, found_loss)
                   : adjust_window(connection, ack, delivered, found_loss);
    if (advances) {
      connection.timeouts = 0;
      restart_timers(connection);
    }
    line_up(connection);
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

  void adjust_bbr(TcpConnection& connection, const TcpHeader& ack, std::uint32_t delivered,
                  bool found_loss) const {
    const Nanos now = world_.events.now();
    connection.bbr->note_ack(ack.stamp, delivered, connection.in_flight, now - ack.sent_at, now);
    if (!found_loss || connection.first < connection.recovery_end) return;
    connection.bbr->conserve(connection.in_flight);
    connection.recovery_end = connection.next();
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

  Nanos in_ticks(Nanos ns) const {
    const Nanos tick_ns = world_.scenario.tcp.tick_ns;
    return (ns + tick_ns - 1) / tick_ns * tick_ns;
  }

  // A timer counts whole ticks, and is never early.
  Nanos due_after(Nanos ns) const { return in_ticks(world_.events.now()) + in_ticks(ns); }

  void restart_timers(TcpConnection& connection) {
    connection.timeout_at = connection.probe_at = kNever;
    if (connection.segments.empty()) return;
    const Nanos min_rto_ns = world_.scenario.tcp.min_rto_ns;
    const Nanos rto_ns = connection.smooth_rtt_ns + std::max(min_rto_ns, 4 * connection.rtt_variation_ns);
    connection.timeout_at =
        due_after(std::min(in_ticks(std::min(rto_ns, kMaxRtoNs)) << connection.timeouts, kMaxRtoNs));
    if (connection.first >= connection.recovery_end)
      connection.probe_at = due_after(2 * connection.smooth_rtt_ns + kProbeSlackNs);
    set_alarm(connection);
  }

  void set_alarm(TcpConnection& connection) {
    connection.alarm.wake_by(std::min({connection.timeout_at, connection.probe_at, connection.resumes_at}),
                             world_.events, *this, connection.id);
  }

  void handle(std::uint64_t id) override {
    TcpConnection& connection = connections_[id];
    const Nanos now = world_.events.now();
    if (!connection.alarm.rings(now)) return;
    if (connection.resumes_at <= now) {
      connection.resumes_at = kNever;
      line_up(connection);
    }
    if (connection.timeout_at <= now) {
      if (connection.timeouts == kTcpRetries) return connection.stream.fail();
      time_out(connection);
    } else if (connection.probe_at <= now) {
      connection.probe_at = kNever;
      connection.probe_due = true;
      line_up(connection);
    }
    set_alarm(connection);
  }

  void time_out(TcpConnection& connection) {
    ++totals_.timeouts;
    if (connection.timeouts++ == 0) connection.window.shrink_for_loss();
    connection.window.collapse();
    if (connection.bbr) connection.bbr->collapse();
    mark_lost(connection, connection.transmitted + 1);
    // The oldest goes first, since only its ACK restarts the timer.
    connection.lost = {};
    for (Sequence sequence = connection.first; sequence < connection.next(); ++sequence)
      connection.lost.push_back(sequence);
    connection.recovery_end = connection.next();
    connection.reduction_end = connection.first;  // slow start begins at once
    restart_timers(connection);
    line_up(connection);
  }

  World world_;
  std::uint32_t offload_segments_;
  Kernel kernel_;
  Connections<TcpConnection> connections_;
  std::vector<std::vector<PendingAck>> acks_;  // by host
  SendTotals totals_;
};

}  // namespace

SwitchRules tcp_rules(const Scenario& scenario) {
  constexpr std::uint32_t kDctcpThresholdBytes = 100'000;
  return {.max_wire_bytes = scenario.payload_bytes + kTcpFramingBytes,
          .marking = scaled_marking(scenario.shape, {kDctcpThresholdBytes, kDctcpThresholdBytes}, 100)};
}

std::unique_ptr<Stack> make_tcp_stack(const World& world) { return std::make_unique<TcpStack>(world); }

}  // namespace spindrift::sim
