// The way of a packet from the wire to the sink.

#include "transport/packet_train.h"
#include "transport/transport.h"

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxWaitingNotices = 64;  // in answer to packets, which come again
constexpr int kPongsForSweep = 4;

bool is_parting(const wire::Header& header) { return header.has(wire::kClosing) || header.has(wire::kReset); }

}  // namespace

// The kernel's send path evicts our code from the processor's nearest caches, so every jump costs. Hence the
// common way is one straight run of code, with the rarer ones kept out of line.
[[gnu::flatten]] void Transport::handle_datagram(const Datagram& received, Nanos now) {
  now_ = now;
  ByteView rest = received.bytes;
  // The packets of a datagram are nearly always from one peer, which is looked up and scheduled once.
  Peer* last = nullptr;
  const auto schedule_last = [&] {
    if (last != nullptr && last->active != nullptr) schedule(*last->active, now);
  };
  do {
    wire::Packet packet;
    if (!wire::parse_header(rest, packet.header)) {
      ++resources_.counters.malformed_packets;
      break;
    }
    if (last == nullptr || last->its_pairing != packet.header.pairing) {
      schedule_last();
      last = peers_.paired_as(packet.header.pairing);
    }
    if (ActivePeer* active = authenticate(last, rest.first(packet.header.packet_bytes), packet, now)) {
      last = &active->peer;
      if (handle_packet(*active, packet, received, now) && rest.size() >= 2 * packet.header.packet_bytes &&
          last->active != nullptr)
        rest = rest.subspan(handle_train(*active, packet, rest, received.marked));
    }
    rest = rest.subspan(packet.header.packet_bytes);
  } while (!rest.empty());
  schedule_last();
}

// Parses the rest of the packet. `peer` is null if its pairing is unknown. One that fails is counted, and has
// changed nothing.
ActivePeer* Transport::authenticate(Peer* peer, ByteView bytes, wire::Packet& packet, Nanos now) {
  Counters& counters = resources_.counters;
  const auto refuse = [](std::uint64_t& counter) {
    ++counter;
    return nullptr;
  };
  const wire::Header& header = packet.header;
  if (header.destination != peers_.own().incarnation) return refuse(counters.stray_packets);

  if (header.has(wire::kSealed) != (resources_.config.keyring != nullptr) ||
      (header.has(wire::kChecksummed) && !PacketGuard::checksum_holds(bytes))) {
    return refuse(counters.corrupt_packets);
  }
  std::optional<PacketGuard::Opened> opened;
  if (header.has(wire::kSealed)) {
    opened = guard_.open(header, bytes,
                         peer != nullptr && peer->active != nullptr ? peer->active->session.get() : nullptr);
    if (!opened) return refuse(counters.corrupt_packets);
  }
  if (!wire::parse_sections(opened ? opened->sections : wire::sections_of(header, bytes), packet)) {
    return refuse(counters.malformed_packets);
  }

  if (peer == nullptr) peer = meet(packet);
  if (peer == nullptr || peer->failed) {
    answer_outsider(peer, packet);
    return nullptr;
  }
  if ((header.flags & wire::kProtections) != peer->protection) return refuse(counters.corrupt_packets);
  if (header.has(wire::kHasHello)) [[unlikely]] {
    // It may answer a pairing that we forgot before anything had come, and so without a tombstone.
    const std::uint64_t answered = ByteReader(packet.hello).read<wire::Hello>().your_pairing;
    if (answered != 0 && answered != peer->our_pairing) return refuse(counters.stray_packets);
  }
  ActivePeer& active = activate(*peer);
  if (opened && !PacketGuard::commit(*opened, *active.session)) {
    set_timer(active, now);
    return refuse(counters.replayed_packets);
  }
  return &active;
}

Peer* Transport::meet(const wire::Packet& packet) {
  const wire::Header& header = packet.header;
  const auto hello = ByteReader(packet.hello).read<wire::Hello>();
  const Result<Address> address =
      header.has(wire::kHasHello) ? wire::decode_address(hello.address) : fail("");
  PairingTable::Admission admission;
  // One that we gave up before its first packet came has left no tombstone.
  if (address && header.rail < address->locators.size() &&
      (header.flags & wire::kProtections) == peers_.protection_with(*address) &&
      (has_met(directory_.find(*address)) || !disowned_.has_unpaired(*address))) {
    admission = peers_.admit(header, hello, *address);
  }
  if (admission.challenge && notices_.size() < kMaxWaitingNotices) {
    Peer stranger = peers_.describe(*address);
    stranger.its_pairing = header.pairing;
    stranger.its_forgotten = peers_.forgotten();  // ours, in the place of its own
    notices_.push_back(
        {stranger, plan_route(resources_.config, peers_.own(), *address, header.rail), wire::kChallenge});
    ++resources_.counters.challenges;
  } else if (admission.peer == nullptr && !header.has(wire::kChallenge) && !is_parting(header)) {
    ++resources_.counters.stray_packets;
  }
  return admission.peer;
}

// `peer` has failed, or is null.
void Transport::answer_outsider(Peer* peer, const wire::Packet& packet) {
  const wire::Header& header = packet.header;
  if (peer != nullptr && !is_parting(header)) ++resources_.counters.stray_packets;
  if (notices_.size() >= kMaxWaitingNotices) return;
  if (peer != nullptr && !peer->disowned) return acknowledge_parting(*peer, header);
  disowned_.answer(packet, peers_.own(), notices_);
}

// A goodbye or a reset is repeated until it is answered.
void Transport::acknowledge_parting(Peer& peer, const wire::Header& header) {
  const Address& address = directory_.address(peer.id);
  if (!is_parting(header) || header.has(wire::kPong) || header.rail >= address.locators.size()) return;
  Notice answer{peer, plan_route(resources_.config, peers_.own(), address, header.rail),
                wire::kReset | wire::kPong};
  answer.peer.knows_us = !header.has(wire::kHasHello);  // else it could not tell whose answer this is
  notices_.push_back(answer);
  ++peer.next_nonce;
}

void Transport::handle_parting(Peer& peer, const wire::Header& header) {
  peer.knows_us = true;  // or never will, and so answers no challenge
  acknowledge_parting(peer, header);
  const bool lost_data = header.has(wire::kBacklog);
  if (header.has(wire::kPong) && goodbye_flags_ != 0) {
    abandon(peer.id);
    return;
  }
  fail_peer(peer, header.has(wire::kReset)
                      ? (lost_data ? link::PeerFailure::kGaveUp : link::PeerFailure::kDied)
                  : lost_data ? link::PeerFailure::kDied
                              : link::PeerFailure::kClosed);
}

bool Transport::handle_packet(ActivePeer& active, const wire::Packet& packet, const Datagram& received,
                              Nanos now) {
  Counters& counters = resources_.counters;
  Peer& peer = active.peer;
  const wire::Header& header = packet.header;
  const auto handle_ack = [&] {
    AckTimes times{
        .arrived_at = received.arrived_at, .timed = received.timed, .unread_ns = packet.ack.header.unread_ns};
    if (received.timed)
      times.return_delay_ns =
          active.rails[header.rail].time_ack(header, packet.ack.header, received.arrived_at);
    return active.sender.handle_ack(packet.ack, times);
  };
  if (header.rail >= active.rails.size() || (header.has(wire::kHasAck) && !handle_ack())) {
    ++counters.malformed_packets;
    return false;
  }
  ++counters.packets_received;
  counters.bytes_received += header.packet_bytes;
  counters.marked_packets += received.marked ? 1 : 0;
  active.liveness.on_heard();
  peer.heard_rails |= static_cast<std::uint8_t>(1U << header.rail);
  // It leaves out its hello only once it has had an answer from us.
  peer.knows_us |= header.has(wire::kHasAck) || header.has(wire::kPong) || !header.has(wire::kHasHello);
  if (header.has(wire::kHasEcho) && !header.has(wire::kPong))
    active.rails[header.rail].paths().prefer_for_acks(header.echo_path, now);

  if (header.has(wire::kHasData)) {
    handle_data(active, packet, received, now);
  } else if (!is_parting(header) && (header.flags & (wire::kPing | wire::kPong | wire::kPadded)) != 0) {
    handle_signal(active, header, now);
  }
  if (!resources_.finished_loans.empty()) return_loans(peer.id, true);
  if (is_parting(header)) handle_parting(peer, header);
  return true;
}

// Returns the bytes that it has taken. What it leaves is handled packet by packet.
std::size_t Transport::handle_train(ActivePeer& active, const wire::Packet& leader, ByteView bytes,
                                    bool marked) {
  if (!active.arrivals.came_last(leader.header.sequence)) return 0;
  PacketTrain train(leader, bytes);
  if (train.packets() == 0 || !active.arrivals.accept_following(leader.header.sequence, train.packets()))
    return 0;
  Counters& counters = resources_.counters;
  const std::size_t train_bytes = std::size_t{train.packets()} * leader.header.packet_bytes;
  counters.packets_received += train.packets();
  counters.bytes_received += train_bytes;
  if (marked) counters.marked_packets += train.packets();
  if (active.arrivals.is_beyond_gap(leader.header.sequence)) counters.out_of_order_packets += train.packets();
  active.reassembler.forget(leader.header.sequence + 1, train.packets());
  if (!sink_.on_fragment(active.peer.id, train.fragment())) ++counters.malformed_records;
  return train_bytes;
}

void Transport::handle_signal(ActivePeer& active, const wire::Header& header, Nanos now) {
  const std::uint32_t token = header.sequence;
  Rail& rail = active.rails[header.rail];
  if (header.has(wire::kPing)) {
    const bool padding_came = SizeSearch::owns(token) && SizeSearch::same_size(token, active.padding_token);
    const bool sweeps = header.has(wire::kAckNow);
    for (int pong = 0; pong < (sweeps ? kPongsForSweep : 1); ++pong) {
      active.signals.add(
          {.flags = static_cast<std::uint16_t>(wire::kPong | (padding_came ? wire::kPadded : 0)),
           .token = token,
           .rail = header.rail,
           .path = pong == 0 && SizeSearch::owns(token) ? rail.paths().for_ack(now, false)
                                                        : active.signals.any_path(),
           .echo = sweeps ? std::optional(header.path) : std::nullopt});
    }
    return;
  }
  if (!header.has(wire::kPong)) {
    active.padding_token = token;
    return;
  }
  if (header.has(wire::kHasEcho)) {
    rail.paths().note_lifeline(header.echo_path);
    rail.return_paths().insist_on(header.path);
  }
  if (!SizeSearch::owns(token)) {
    active.rails.handle_pong(token, now);
  } else if (active.size_search.handle_pong(token, header.has(wire::kPadded), now)) {
    ++resources_.counters.packet_size_reductions;
    if (alerts_.size_reduced) alerts_.size_reduced(active.peer.id, active.peer.host->packet_bytes);
  }
}

// Empty until the packet is whole. Of one that has come before, the last piece stands for all.
ByteView Transport::join_pieces(ActivePeer& active, const wire::Packet& packet) {
  const wire::Header& header = packet.header;
  if (!active.arrivals.wants(header.sequence)) {
    return header.piece_index() + 1 == header.piece_count() ? packet.chunks : ByteView();
  }
  const ByteView chunks = active.reassembler.add(header, packet.chunks);
  if (chunks.empty() || wire::chunks_are_whole(chunks)) return chunks;
  ++resources_.counters.malformed_packets;
  return {};
}

void Transport::handle_data(ActivePeer& active, const wire::Packet& packet, const Datagram& received,
                            Nanos now) {
  Counters& counters = resources_.counters;
  const wire::Header& header = packet.header;
  const ByteView chunks = header.piece == 0 ? packet.chunks : join_pieces(active, packet);
  active.used_at = now;  // a piece counts, or an idle peer's release would drop it before the others come
  if (chunks.empty() && header.piece != 0) return;
  active.ack_rail = header.rail;
  using Arrival = ArrivalTracker::Arrival;
  const Arrival arrival = active.arrivals.accept(header, received);
  if (arrival == Arrival::kBeyondWindow) {
    ++counters.stray_packets;
    return;
  }
  active.acks.on_data(header, arrival, active.arrivals.has_gaps(), active.arrivals.receipts(),
                      received.arrived_at, now);
  if (arrival == Arrival::kDuplicate) {
    ++counters.duplicates;
    if (header.has(wire::kProbe)) active.rails[header.rail].paths().doubt_ack_path(now);
    return;
  }
  if (arrival != Arrival::kInOrder) ++counters.out_of_order_packets;
  active.reassembler.forget(header.sequence, 1);
  if (header.has(wire::kEndOfBurst) && active.arrivals.is_newest(header.sequence)) {
    header.has(wire::kBacklog) ? shares_.renew(active.claim, now) : shares_.withdraw(active.claim);
  }
  for (ByteReader reader(chunks); !reader.rest().empty();) {
    const wire::Chunk chunk = wire::read_chunk(reader);
    const link::Fragment fragment{.header = chunk.header,
                                  .offset = chunk.offset,
                                  .bytes = chunk.payload.size(),
                                  .data = chunk.payload.data()};
    if (!sink_.on_fragment(active.peer.id, fragment)) ++counters.malformed_records;
  }
}

}  // namespace spindrift::transport
