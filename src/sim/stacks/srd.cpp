// The production transport, on simulated NICs. Its headers cross the fabric byte for byte.

#include <algorithm>
#include <cstring>

#include "sim/stacks/stack.h"
#include "transport/transport.h"

namespace spindrift::sim {
namespace {

constexpr std::size_t kSrdHeaderBytes =
    sizeof(wire::Header) + sizeof(wire::ChunkHeader) + sizeof(std::uint32_t) + sizeof(FlowId);
constexpr std::size_t kNicPaths = 256;
constexpr std::size_t kLargestLoanBytes = 64 * kMiB;

// A NIC answers at once and adds no delay of its own, so everything follows from the link and the round trip.
transport::Config nic_config(double bytes_per_ns, Nanos rtt_ns, std::size_t packet_bytes) {
  const Nanos packet_ns = std::llround(real(packet_bytes) / bytes_per_ns);
  const auto pipes = [&](double count) {
    return std::max(static_cast<std::size_t>(count * bytes_per_ns * real(rtt_ns)), 4 * packet_bytes);
  };
  return {.paths = kNicPaths,
          .first_paths = kNicPaths,
          .max_burst_bytes = packet_bytes,
          .receive_buffer_bytes = pipes(2),
          .ack_delay_ns = packet_ns,
          .stream_ack_delay_ns = 3 * packet_ns,
          .in_order_ack_delay_ns = 3 * packet_ns,
          .competition_memory_ns = 32 * rtt_ns,
          .initial_window_bytes = pipes(1),
          .max_window_bytes = pipes(2),
          .queue_bytes = pipes(1),
          .jitter_ns = 4 * packet_ns,
          .initial_rtt_ns = rtt_ns};
}

transport::Config srd_config(const World& world) {
  const SrdOptions& options = world.scenario.srd;
  transport::Config config;
  if (options.mode == SrdOptions::Mode::kNic) {
    config = nic_config(world.fabric.host_bytes_per_ns(), world.fabric.base_rtt_ns(),
                        world.scenario.payload_bytes + kSrdHeaderBytes);
  }
  config.paths = options.paths.value_or(config.paths);
  return config;
}

class SrdStack final : public Stack, EventHandler {
 public:
  explicit SrdStack(const World& world)
      : world_(world),
        config_(srd_config(world)),
        salt_(random_for(Purpose::kStack, world.scenario.seed).next()),
        endpoints_(world.scenario.shape.hosts) {}

  void start(FlowId id) override {
    const Flow& flow = world_.flows[id];
    Endpoint& endpoint = endpoint_of(flow.from);
    const link::PeerId peer = endpoint.directory.intern(address_of(flow.to));
    if (std::ranges::count(endpoint.failed_peers, peer) > 0) return world_.flows.note_failed(id);

    open_loans_.resize(id + 1);
    for (std::uint64_t offset = 0; offset < flow.bytes; offset += kLargestLoanBytes) {
      link::Loan& loan = loans_.create();
      std::memcpy(loan.header.data(), &id, sizeof(id));
      loan.header_bytes = sizeof(id);
      loan.bulk = flow.bytes > link::kMaxCopiedBytes;
      loan.payload =
          link::Payload({&payload_iov_, 1}).slice(0, std::min(flow.bytes - offset, kLargestLoanBytes));
      ++open_loans_[id];
      endpoint.transport.lend(peer, loan);
    }
    world_.fabric.wake(flow.from);
  }

  Packet* next_packet(Host host) override {
    if (!endpoints_[host]) return nullptr;
    Endpoint& endpoint = *endpoints_[host];
    run_timers(endpoint);
    if (endpoint.outgoing.empty() && !over_sockets()) take_burst(endpoint);
    settle(endpoint);
    return endpoint.outgoing.empty() ? nullptr : &endpoint.outgoing.pop();
  }

  void receive(Packet& packet) override {
    Endpoint& endpoint = endpoint_of(packet.destination);
    std::memcpy(datagram_.data(), packet.headers(), packet.header_bytes);
    const Nanos now = world_.events.now();
    endpoint.transport.handle_datagram(
        {.bytes = ByteView(datagram_).first(packet.wire_bytes - kUdpFramingBytes),
         .arrived_at = now,
         .marked = packet.marked},
        now);
    settle(endpoint);
  }

  SendTotals totals() const override { return totals_; }

 private:
  struct Endpoint final : link::Sink {
    Endpoint(SrdStack& owner, Host number)
        : stack(owner),
          host(number),
          directory(owner.address_of(number)),
          transport(owner.config_, directory, *this, scramble(owner.salt_ + number)) {}

    bool on_fragment(link::PeerId /*peer*/, const link::Fragment& fragment) override {
      stack.world_.flows.note_received(ByteReader(fragment.header).read<FlowId>(), fragment.bytes);
      return true;
    }

    void on_loan_returned(link::PeerId /*peer*/, link::Loan& loan, bool delivered) override {
      const auto id = ByteReader(loan.header).read<FlowId>();
      stack.loans_.destroy(loan);
      if (!delivered) return stack.world_.flows.note_failed(id);
      if (--stack.open_loans_[id] == 0) stack.world_.flows.note_sent(id);
    }

    void on_peer_failed(link::PeerId peer, link::PeerFailure /*failure*/) override {
      failed_peers.push_back(peer);
    }

    SrdStack& stack;
    Host host;
    Alarm alarm;
    PacketQueue outgoing;
    std::vector<link::PeerId> failed_peers;
    link::PeerDirectory directory;
    transport::Transport transport;
  };

  bool over_sockets() const { return world_.scenario.srd.mode == SrdOptions::Mode::kSockets; }

  Address address_of(Host host) const {
    Locator locator{.type = Locator::Type::kIpv4, .port = 1};
    std::memcpy(locator.host.data(), &host, sizeof(host));
    return {.incarnation = host + 1,
            .max_packet_bytes = static_cast<std::uint16_t>(world_.scenario.payload_bytes + kSrdHeaderBytes),
            .locators = {locator}};
  }

  Endpoint& endpoint_of(Host host) {
    if (!endpoints_[host]) endpoints_[host] = std::make_unique<Endpoint>(*this, host);
    return *endpoints_[host];
  }

  void handle(std::uint64_t host) override {
    Endpoint& endpoint = *endpoints_[host];
    if (!endpoint.alarm.rings(world_.events.now())) return;
    run_timers(endpoint);
    settle(endpoint);
  }

  void run_timers(Endpoint& endpoint) const {
    const Nanos now = world_.events.now();
    if (endpoint.transport.next_deadline() <= now) endpoint.transport.handle_timeouts(now, now);
  }

  // A NIC asks for a packet when its link is free. A socket takes all that there is, and queues it.
  void settle(Endpoint& endpoint) {
    while (over_sockets() && take_burst(endpoint)) {
    }
    if (!endpoint.outgoing.empty() || endpoint.transport.wants_to_transmit())
      world_.fabric.wake(endpoint.host);
    // Until it has been served, its next deadline is always the next nanosecond.
    if (endpoint.transport.wants_to_transmit()) return;
    endpoint.alarm.wake_by(endpoint.transport.next_deadline(), world_.events, *this, endpoint.host);
  }

  bool take_burst(Endpoint& endpoint) {
    if (!endpoint.transport.poll_transmit(world_.events.now(), burst_)) return false;
    const auto to = ByteReader(std::as_bytes(std::span(burst_.destination().host))).read<Host>();
    const std::uint64_t ports = std::uint64_t{endpoint.host} << 40 | std::uint64_t{to} << 16 | burst_.path();
    for (std::size_t index = 0; index < burst_.packets(); ++index) {
      const std::span<const iovec> pieces = burst_.pieces_of(index);
      Packet& packet = world_.fabric.packets().create(pieces[0].iov_len);
      std::memcpy(packet.headers(), pieces[0].iov_base, pieces[0].iov_len);
      packet.destination = to;
      packet.entropy = static_cast<std::uint32_t>(scramble(salt_ ^ ports));
      packet.wire_bytes = static_cast<std::uint16_t>(link::Payload(pieces).size() + kUdpFramingBytes);
      packet.ecn_capable = true;
      endpoint.outgoing.push(packet);
      const auto header = ByteReader({packet.headers(), packet.header_bytes}).read<wire::Header>();
      if (header.has(wire::kHasData)) ++(header.attempt == 0 ? totals_.new_packets : totals_.resent_packets);
    }
    return true;
  }

  World world_;
  transport::Config config_;
  std::uint64_t salt_;
  // All loans name this memory. Nothing reads it, so it takes up addresses alone.
  std::unique_ptr<std::byte[]> payload_ = std::make_unique_for_overwrite<std::byte[]>(kLargestLoanBytes);
  iovec payload_iov_{payload_.get(), kLargestLoanBytes};
  Pool<link::Loan> loans_;
  std::vector<std::uint32_t> open_loans_;  // by flow
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
  SendTotals totals_;
  Burst burst_;
  std::array<std::byte, wire::kMaxPacketBytes> datagram_{};
};

}  // namespace

SwitchRules srd_rules(const Scenario& scenario) {
  return {.max_wire_bytes =
              static_cast<std::uint32_t>(scenario.payload_bytes + kSrdHeaderBytes + kUdpFramingBytes),
          .mark_min_bytes = 35'000,
          .mark_max_bytes = 140'000};
}

std::unique_ptr<Stack> make_srd_stack(const World& world) { return std::make_unique<SrdStack>(world); }

}  // namespace spindrift::sim
