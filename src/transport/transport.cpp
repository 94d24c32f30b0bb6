#include "transport/transport.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxQueuedBytesPerPeer = 2 * kMiB;
constexpr std::size_t kMaxParcels = 4096;
constexpr std::uint32_t kUnheldSendsPerRun = 3;
constexpr Nanos kRunGapNs = 25 * kMicrosecond;
constexpr std::uint8_t kAckCopies = 2;

std::uint32_t first_sequence_of(std::uint64_t pairing) { return static_cast<std::uint32_t>(pairing); }

}  // namespace

Transport::Transport(const Config& config, link::PeerDirectory& directory, link::Sink& sink,
                     std::uint64_t seed)
    : directory_(directory),
      sink_(sink),
      own_(directory.address(link::kSelf)),
      resources_(config, seed),
      ledger_(resources_.config),
      writer_(own_, ledger_) {
  resources_.counters.packets_by_path.resize(config.paths);
}

Transport::~Transport() {
  for (const auto& peer : peers_) {
    if (peer && peer->active != nullptr) deactivate(*peer->active);
  }
}

const Locator* Transport::route_to(const Address& address) const {
  const auto found = std::ranges::find(address.locators, own_.locators[0].type, &Locator::type);
  return found == address.locators.end() ? nullptr : &*found;
}

Peer& Transport::contact(link::PeerId id) {
  if (id >= peers_.size()) peers_.resize(id + 1);
  if (peers_[id]) return *peers_[id];

  Peer& peer = *(peers_[id] = std::make_unique<Peer>());
  const Address& address = directory_.address(id);
  peer.id = id;
  peer.packet_bytes =
      std::min({address.max_packet_bytes, own_.max_packet_bytes, std::uint16_t{wire::kMaxPacketBytes}});
  if (const Locator* locator = route_to(address)) peer.locator = *locator;
  peer.incarnation = address.incarnation;
  peer.our_pairing = resources_.random.next() | std::uint64_t{1} << 63;
  if (const auto first = resources_.config.first_sequence)
    peer.our_pairing = peer.our_pairing >> 32 << 32 | *first;
  peer.send_position.next_sequence = first_sequence_of(peer.our_pairing);
  ++resources_.counters.peers;
  return peer;
}

ActivePeer& Transport::activate(Peer& peer) {
  if (peer.active == nullptr) peer.active = &active_peers_.create(peer, resources_);
  return *peer.active;
}

void Transport::deactivate(ActivePeer& active) {
  active.peer.send_position = active.sender.position();
  active.peer.receive_position = active.receiver.position();
  active.peer.active = nullptr;
  timers_.cancel(active);
  ledger_.withdraw(active.claim);
  active_peers_.destroy(active);
}

void Transport::abandon(link::PeerId id) {
  if (id >= peers_.size() || !peers_[id]) return;
  Peer& peer = *peers_[id];
  peer.failed = true;
  if (peer.active == nullptr) return;
  peer.active->sender.abandon();
  deactivate(*peer.active);
  return_loans(id, false);
}

void Transport::fail_peer(Peer& peer, link::PeerFailure failure) {
  abandon(peer.id);
  sink_.on_peer_failed(peer.id, failure);
}

void Transport::return_loans(link::PeerId id, bool delivered) {
  // The sink may lend again from the callback, which can add to the list.
  auto& loans = resources_.finished_loans;
  for (std::size_t index = 0; index < loans.size(); ++index)
    sink_.on_loan_returned(id, *loans[index], delivered);
  loans.clear();
}

void Transport::send(link::PeerId id, ByteView header, const link::Payload& payload) {
  Peer& peer = contact(id);
  if (peer.failed) return;
  ActivePeer& active = activate(peer);
  SendQueue& queue = active.sender.queue();
  queue.add_copy(header, payload, peer.packet_bytes - peer.header_bytes());
  if (!active.held || queue.copied_bytes() >= active.hold_limit_bytes) make_ready(active);
}

void Transport::lend(link::PeerId id, link::Loan& loan) {
  Peer& peer = contact(id);
  if (peer.failed) {  // only while its other loans are being returned
    resources_.finished_loans.push_back(&loan);
    return;
  }
  ActivePeer& active = activate(peer);
  active.sender.queue().add_loan(loan);
  make_ready(active);
}

// A peer with nothing queued always has room, so that one stalled peer cannot stop the others.
bool Transport::has_room(link::PeerId id) const {
  if (id >= peers_.size() || !peers_[id] || peers_[id]->active == nullptr) return true;
  const std::size_t queued_bytes = peers_[id]->active->sender.queue().copied_bytes();
  return queued_bytes == 0 ||
         (queued_bytes < kMaxQueuedBytesPerPeer && resources_.parcels.in_use() < kMaxParcels);
}

void Transport::handle_datagram(const Datagram& received, Nanos now) {
  ByteView rest = received.bytes;
  do {
    wire::Packet packet;
    if (!wire::parse_packet(rest, packet)) {
      ++resources_.counters.malformed_packets;
      return;
    }
    handle_packet(packet, received, now);
    rest = rest.subspan(packet.header.packet_bytes);
  } while (!rest.empty());
}

void Transport::handle_packet(const wire::Packet& packet, const Datagram& received, Nanos now) {
  Counters& counters = resources_.counters;
  Peer* peer = identify(packet);
  if (peer == nullptr || peer->failed) {
    // A goodbye is sent more than once.
    if (peer == nullptr || !packet.header.has(wire::kClosing)) ++counters.stray_packets;
    return;
  }
  ActivePeer& active = activate(*peer);
  const wire::Header& header = packet.header;
  if (header.has(wire::kHasAck)) {
    if (!active.sender.handle_ack(packet.ack, received)) {
      ++counters.malformed_packets;
      schedule(active, now);
      return;
    }
    const std::uint32_t transit_ns =
        static_cast<std::uint32_t>(received.arrived_at) - packet.ack.header.clock_ns;
    if (received.timed) active.return_paths.add(header.path, transit_ns, active.sender.delay().base_ns() / 2);
  }
  ++counters.packets_received;
  counters.bytes_received += header.packet_bytes;
  counters.marked_packets += received.marked ? 1 : 0;
  active.used_at = now;
  // It leaves out its hello only once it has had an ACK from us.
  peer->knows_us |= header.has(wire::kHasAck) || !header.has(wire::kHasHello);
  if (header.has(wire::kHasEcho)) active.sender.paths().prefer_for_acks(header.echo_path, now);

  if (header.has(wire::kHasData)) handle_data(active, packet, received, now);
  if (!resources_.finished_loans.empty()) return_loans(peer->id, true);
  if (header.has(wire::kClosing)) {
    fail_peer(*peer, link::PeerFailure::kClosed);
    return;
  }
  schedule(active, now);
}

Peer* Transport::identify(const wire::Packet& packet) {
  if (packet.header.destination != own_.incarnation) return nullptr;
  const std::uint64_t pairing = packet.header.pairing;
  const auto found = by_pairing_.find(pairing);
  if (found != by_pairing_.end()) return found->second;
  return packet.header.has(wire::kHasHello) && pairing != 0 ? pair_with(packet) : nullptr;
}

Peer* Transport::pair_with(const wire::Packet& packet) {
  const auto hello = ByteReader(packet.hello).read<wire::Hello>();
  const Result<Address> address = wire::decode_address(hello.address);
  if (!address || address->incarnation == own_.incarnation || route_to(*address) == nullptr ||
      address->key_fingerprint != own_.key_fingerprint) {
    return nullptr;
  }
  Peer& peer = contact(directory_.intern(*address));
  if (peer.its_pairing != 0 || (hello.your_pairing != 0 && hello.your_pairing != peer.our_pairing))
    return nullptr;

  peer.its_pairing = packet.header.pairing;
  by_pairing_.emplace(peer.its_pairing, &peer);
  peer.receive_position.next_expected = first_sequence_of(peer.its_pairing);
  if (peer.active != nullptr) peer.active->receiver.start_at(peer.receive_position);
  return &peer;
}

void Transport::handle_data(ActivePeer& active, const wire::Packet& packet, const Datagram& received,
                            Nanos now) {
  Counters& counters = resources_.counters;
  const wire::Header& header = packet.header;
  // Its sender has heard nothing from us, which may be the fault of the path that our ACKs take.
  if (header.has(wire::kProbe)) active.ack_copies_owed = kAckCopies;
  switch (active.receiver.accept(header, received, now)) {
    case Receiver::Arrival::kBeyondWindow:
      ++counters.stray_packets;
      return;
    case Receiver::Arrival::kDuplicate:
      ++counters.duplicates;
      if (header.has(wire::kProbe)) active.sender.paths().doubt_ack_path();
      return;
    case Receiver::Arrival::kOutOfOrder:
      ++counters.out_of_order_packets;
      break;
    case Receiver::Arrival::kInOrder:
      break;
  }
  if (header.has(wire::kEndOfBurst) && active.receiver.is_newest(header.sequence)) {
    header.has(wire::kBacklog) ? ledger_.renew(active.claim, now) : ledger_.withdraw(active.claim);
  }
  for (ByteReader reader(packet.chunks); !reader.rest().empty();) {
    const wire::Chunk chunk = wire::read_chunk(reader);
    const link::Fragment fragment{.header = chunk.header,
                                  .offset = chunk.offset,
                                  .bytes = chunk.payload.size(),
                                  .data = chunk.payload.data()};
    if (!sink_.on_fragment(active.peer.id, fragment)) ++counters.malformed_records;
  }
}

void Transport::handle_timeouts(Nanos read_up_to, Nanos now) {
  while (ActivePeer* active = timers_.pop_due(read_up_to)) {
    if (!active->sender.handle_timeout(read_up_to, now)) {
      ++resources_.counters.peers_timed_out;
      fail_peer(active->peer, link::PeerFailure::kTimedOut);
    } else if (active->idle() && now - active->used_at >= resources_.config.idle_release_ns) {
      deactivate(*active);
    } else {
      schedule(*active, now);
    }
  }
}

void Transport::make_ready(ActivePeer& active) {
  if (std::exchange(active.held, false)) active.unlink();
  if (!active.linked()) ready_.push_back(active);
}

// Afterwards the peer is ready or has a timer, unless it only waits for packets.
void Transport::schedule(ActivePeer& active, Nanos now) {
  const Sender& sender = active.sender;
  if (active.must_ack(now) || sender.has_repairs() || (!active.held && sender.has_work())) make_ready(active);
  set_timer(active, now);
}

void Transport::set_timer(ActivePeer& active, Nanos now) {
  Nanos due_at = std::min(active.sender.deadline(), active.receiver.ack_due_at());
  if (due_at == kNever && active.idle()) due_at = active.used_at + resources_.config.idle_release_ns;
  // What is due already has made the peer ready, and serving it sets the timer again.
  timers_.wake_by(active, std::max(due_at, now + 1));
}

bool Transport::poll_transmit(Nanos now, Burst& burst) {
  while (ActivePeer* active = ready_.pop_front()) {
    if (should_hold(*active, now)) {
      active->held = true;
      held_.push_back(*active);
      continue;
    }
    const bool wrote = write_burst(*active, now, burst);
    set_timer(*active, now);
    if (!wrote) continue;

    if (active->sender.has_work() || active->must_ack(now)) ready_.push_back(*active);
    Counters& counters = resources_.counters;
    counters.packets_sent += burst.packets();
    counters.bytes_sent += burst.bytes();
    counters.packets_by_path[burst.path()] += burst.packets();
    return true;
  }
  return false;
}

bool Transport::should_hold(ActivePeer& active, Nanos now) const {
  const Sender& sender = active.sender;
  const SendQueue& queue = sender.queue();
  if (std::exchange(active.released, false) || queue.empty() || queue.has_loans() || sender.has_repairs() ||
      active.must_ack(now)) {
    return false;
  }
  if (active.run_epoch != run_epoch_ || now - active.run_extended_at > kRunGapNs) active.run_length = 0;
  active.run_epoch = run_epoch_;
  active.run_extended_at = now;
  if (++active.run_length <= kUnheldSendsPerRun) return false;
  // Half a burst, so that the send that passes the limit seldom spills into a second one.
  const std::size_t packet_bytes = active.peer.packet_bytes;
  active.hold_limit_bytes = std::max(sender.window().burst_bytes() / 2, packet_bytes / 2);
  return queue.copied_bytes() < active.hold_limit_bytes;
}

void Transport::release_held() {
  while (ActivePeer* active = held_.front()) {
    active->released = true;
    make_ready(*active);
  }
}

bool Transport::write_burst(ActivePeer& active, Nanos now, Burst& burst) {
  // Behind a stream of full packets, which leave it no room, an ACK would wait for ever.
  const bool ack_first = active.must_ack(now) && std::exchange(active.ack_missed_ride, false);
  BurstPlan plan;
  if (!ack_first && active.sender.plan_burst(now, active.peer.header_bytes(), plan)) {
    writer_.write_data(active, plan, now, burst);
    active.ack_missed_ride = active.receiver.owes_ack() || active.ack_copies_owed > 0;
  } else if (active.must_ack(now)) {
    writer_.write_ack(active, now, burst);
    ++resources_.counters.lone_acks_sent;
  } else {
    return false;
  }
  active.used_at = now;
  return true;
}

void Transport::say_goodbye() {
  writer_.announce_closing();
  for (const auto& peer : peers_) {
    if (!peer || peer->failed || peer->its_pairing == 0) continue;
    ActivePeer& active = activate(*peer);
    active.ack_copies_owed = kAckCopies;
    make_ready(active);
  }
}

}  // namespace spindrift::transport
