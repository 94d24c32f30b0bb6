#include "sim/stacks/srd.h"

#include <algorithm>
#include <cstring>

namespace spindrift::sim {
namespace {

constexpr std::size_t kLargestLoanBytes = 64 * kMiB;

}  // namespace

SrdStack::Endpoint::Endpoint(SrdStack& owner, Rank number)
    : stack(owner),
      rank(number),
      directory(owner.address_of(number)),
      transport(owner.config_for(owner.host_of(number)), directory, *this, scramble(owner.salt_ + number)) {}

bool SrdStack::Endpoint::on_fragment(link::PeerId /*peer*/, const link::Fragment& fragment) {
  stack.world_.flows.note_received(ByteReader(fragment.header).read<FlowId>(), fragment.bytes);
  return true;
}

void SrdStack::Endpoint::on_loan_returned(link::PeerId /*peer*/, link::Loan& loan, bool delivered) {
  const auto id = ByteReader(loan.header).read<FlowId>();
  stack.loans_.destroy(loan);
  if (!delivered) return stack.world_.flows.note_failed(id);
  if (--stack.open_loans_[id] == 0) stack.world_.flows.note_sent(id);
}

void SrdStack::Endpoint::on_peer_failed(link::PeerId peer, link::PeerFailure /*failure*/) {
  failed_peers.push_back(peer);
}

SrdStack::SrdStack(const World& world)
    : world_(world),
      salt_(random_for(Purpose::kStack, world.scenario.seed).next()),
      payload_(std::make_unique_for_overwrite<std::byte[]>(kLargestLoanBytes)),
      payload_iov_{payload_.get(), kLargestLoanBytes},
      endpoints_(std::size_t{world.scenario.shape.hosts} * ranks_per_host()) {}

// A flow between hosts of several ranks is shared equally by all pairs of their ranks. Each rank starts with
// another, as MPI's all-to-all does.
void SrdStack::start(FlowId id) {
  const Flow flow = world_.flows[id];
  const std::uint32_t ranks = ranks_per_host();
  const std::uint64_t pairs = std::uint64_t{ranks} * ranks;
  open_loans_.resize(id + 1);
  for (std::uint32_t from = 0; from < ranks; ++from) {
    Endpoint& endpoint = endpoint_of(flow.from * ranks + from);
    for (std::uint32_t step = 0; step < ranks; ++step) {
      const std::uint64_t bytes = flow.bytes / pairs + (from * ranks + step < flow.bytes % pairs ? 1 : 0);
      if (!lend(endpoint, flow.to * ranks + (from + step) % ranks, id, bytes))
        return world_.flows.note_failed(id);
    }
    on_posted(endpoint);
  }
}

bool SrdStack::lend(Endpoint& endpoint, Rank to, FlowId id, std::uint64_t bytes) {
  const link::PeerId peer = endpoint.directory.intern(address_of(to));
  if (std::ranges::count(endpoint.failed_peers, peer) > 0) return false;
  for (std::uint64_t offset = 0; offset < bytes; offset += kLargestLoanBytes) {
    link::Loan& loan = loans_.create();
    std::memcpy(loan.header.data(), &id, sizeof(id));
    loan.header_bytes = sizeof(id);
    loan.bulk = bytes > link::kMaxCopiedBytes;
    loan.payload = link::Payload({&payload_iov_, 1}).slice(0, std::min(bytes - offset, kLargestLoanBytes));
    ++open_loans_[id];
    endpoint.transport.lend(peer, loan);
  }
  return true;
}

Address SrdStack::address_of(Rank rank) const {
  const Host host = host_of(rank);
  Locator locator{.type = Locator::Type::kIpv4,
                  .port = static_cast<std::uint16_t>(1 + rank % ranks_per_host())};
  std::memcpy(locator.host.data(), &host, sizeof(host));
  return {.incarnation = rank + 1,
          .max_packet_bytes = static_cast<std::uint16_t>(world_.scenario.payload_bytes + kSrdHeaderBytes),
          .locators = {locator}};
}

SrdStack::Endpoint& SrdStack::endpoint_of(Rank rank) {
  if (!endpoints_[rank]) endpoints_[rank] = std::make_unique<Endpoint>(*this, rank);
  return *endpoints_[rank];
}

SrdStack::Rank SrdStack::destination_of(Packet& packet) {
  const auto header = ByteReader({packet.headers(), packet.header_bytes}).read<wire::Header>();
  return static_cast<Rank>(header.destination - 1);
}

void SrdStack::take_burst(Endpoint& endpoint, PacketQueue& packets) {
  if (!endpoint.transport.poll_transmit(world_.events.now(), burst_)) return;
  const auto to = ByteReader(std::as_bytes(std::span(burst_.destination().host))).read<Host>();
  const std::uint64_t ports = std::uint64_t{host_of(endpoint.rank)} << 40 | std::uint64_t{to} << 24 |
                              std::uint64_t{burst_.destination().port} << 8 | burst_.path();
  for (std::size_t index = 0; index < burst_.packets(); ++index) {
    const std::span<const iovec> pieces = burst_.pieces_of(index);
    Packet& packet = world_.fabric.packets().create(pieces[0].iov_len);
    std::memcpy(packet.headers(), pieces[0].iov_base, pieces[0].iov_len);
    packet.destination = to;
    packet.entropy = static_cast<std::uint32_t>(scramble(salt_ ^ ports));
    packet.wire_bytes = static_cast<std::uint16_t>(link::Payload(pieces).size() + kUdpFramingBytes);
    packet.ecn_capable = true;
    packets.push(packet);
    const auto header = ByteReader({packet.headers(), packet.header_bytes}).read<wire::Header>();
    const bool has_payload = header.has(wire::kHasData) && pieces.size() > 1;
    if (has_payload) ++(header.attempt == 0 ? totals_.new_packets : totals_.retransmitted_packets);
  }
}

void SrdStack::hand_over(Endpoint& endpoint, Packet& packet, Nanos arrived_at) {
  std::memcpy(datagram_.data(), packet.headers(), packet.header_bytes);
  endpoint.transport.handle_datagram(
      {.bytes = ByteView(datagram_).first(packet.wire_bytes - kUdpFramingBytes),
       .arrived_at = arrived_at,
       .marked = packet.marked},
      world_.events.now());
}

void SrdStack::run_timers(Endpoint& endpoint, Nanos read_up_to) const {
  if (endpoint.transport.next_deadline() <= read_up_to)
    endpoint.transport.handle_timeouts(read_up_to, world_.events.now());
}

SwitchRules srd_rules(const Scenario& scenario) {
  return {.max_wire_bytes =
              static_cast<std::uint32_t>(scenario.payload_bytes + kSrdHeaderBytes + kUdpFramingBytes),
          .marking = scaled_marking(scenario.shape, {35'000, 140'000}, 100)};
}

}  // namespace spindrift::sim
