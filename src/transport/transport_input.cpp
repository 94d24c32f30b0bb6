// The way of a packet from the wire to the sink.

#include "transport/transport.h"

namespace spindrift::transport {
namespace {

constexpr std::uint8_t kAckCopies = 2;
constexpr std::size_t kMaxWaitingChallenges = 64;

}  // namespace

// The kernel's send path evicts our code from the processor's nearest caches, so every jump costs. Hence the
// common way is one straight run of code, with the rarer ones kept out of line.
[[gnu::flatten]] void Transport::handle_datagram(const Datagram& received, Nanos now) {
  ByteView rest = received.bytes;
  do {
    wire::Packet packet;
    if (!wire::parse_header(rest, packet.header)) {
      ++resources_.counters.malformed_packets;
      return;
    }
    if (ActivePeer* active = authenticate(rest.first(packet.header.packet_bytes), packet, now)) {
      handle_packet(*active, packet, received, now);
    }
    rest = rest.subspan(packet.header.packet_bytes);
  } while (!rest.empty());
}

// Parses the rest of the packet and finds its sender. One that fails is counted, and has changed nothing.
ActivePeer* Transport::authenticate(ByteView bytes, wire::Packet& packet, Nanos now) {
  Counters& counters = resources_.counters;
  const auto refuse = [](std::uint64_t& counter) {
    ++counter;
    return nullptr;
  };
  const wire::Header& header = packet.header;
  if (header.destination != peers_.own().incarnation) return refuse(counters.stray_packets);
  Peer* peer = peers_.paired_as(header.pairing);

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
  if (peer == nullptr) return nullptr;
  // A goodbye is sent more than once.
  if (peer->failed) return header.has(wire::kClosing) ? nullptr : refuse(counters.stray_packets);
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
  PeerTable::Admission admission;
  if (address && (header.flags & wire::kProtections) == peers_.protection_with(*address)) {
    admission = peers_.admit(header, hello, *address);
  }
  if (admission.challenge && challenges_.size() < kMaxWaitingChallenges &&
      header.rail < address->locators.size()) {
    Peer stranger = peers_.describe(*address);
    stranger.its_pairing = header.pairing;
    stranger.its_forgotten = peers_.forgotten();
    challenges_.push_back({stranger, plan_route(resources_.config, peers_.own(), *address, header.rail)});
    ++resources_.counters.challenges;
  } else if (admission.peer == nullptr && !header.has(wire::kChallenge)) {
    ++resources_.counters.stray_packets;
  }
  return admission.peer;
}

void Transport::handle_packet(ActivePeer& active, const wire::Packet& packet, const Datagram& received,
                              Nanos now) {
  Counters& counters = resources_.counters;
  Peer& peer = active.peer;
  const wire::Header& header = packet.header;
  if (header.rail >= active.rails.size() ||
      (header.has(wire::kHasAck) && !active.sender.handle_ack(packet.ack, received))) {
    ++counters.malformed_packets;
    return schedule(active, now);
  }
  Rail& rail = active.rails[header.rail];
  if (header.has(wire::kHasAck) && received.timed) {
    const std::uint32_t transit_ns =
        static_cast<std::uint32_t>(received.arrived_at) - packet.ack.header.clock_ns;
    rail.return_paths().add(header.path, transit_ns, rail.delay().base_ns() / 2);
  }
  ++counters.packets_received;
  counters.bytes_received += header.packet_bytes;
  counters.marked_packets += received.marked ? 1 : 0;
  active.heard = true;
  // It leaves out its hello only once it has had an answer from us.
  peer.knows_us |= header.has(wire::kHasAck) || header.has(wire::kPong) || !header.has(wire::kHasHello);
  if (header.has(wire::kHasEcho)) rail.paths().prefer_for_acks(header.echo_path, now);

  if (header.has(wire::kHasData)) {
    handle_data(active, packet, received, now);
  } else if (header.has(wire::kPing) || header.has(wire::kPong) || header.has(wire::kPadded)) {
    handle_signal(active, header, now);
  }
  if (!resources_.finished_loans.empty()) return_loans(peer.id, true);
  if (!header.has(wire::kClosing)) return schedule(active, now);
  peer.knows_us = true;  // or never will, and so answers no challenge
  fail_peer(peer, header.has(wire::kBacklog) ? link::PeerFailure::kDied : link::PeerFailure::kClosed);
}

void Transport::handle_signal(ActivePeer& active, const wire::Header& header, Nanos now) {
  const std::uint32_t token = header.sequence;
  if (header.has(wire::kPing)) {
    const bool padding_came = SizeSearch::owns(token) && SizeSearch::same_size(token, active.padding_token);
    active.signals.add({.flags = static_cast<std::uint16_t>(wire::kPong | (padding_came ? wire::kPadded : 0)),
                        .token = token,
                        .rail = header.rail,
                        .path = active.signals.any_path()});
  } else if (!header.has(wire::kPong)) {
    if (header.has(wire::kPadded)) active.padding_token = token;
  } else if (!SizeSearch::owns(token)) {
    active.rails.handle_pong(token, now);
  } else if (active.size_search.handle_pong(token, header.has(wire::kPadded), now)) {
    ++resources_.counters.packet_size_reductions;
    active.peer.narrowest_rail = active.size_search.rail();
    if (size_notice_) size_notice_(active.peer.id, active.peer.packet_bytes);
  }
}

// Empty until the packet is whole. Of one that has come before, the last piece stands for all.
ByteView Transport::join_pieces(ActivePeer& active, const wire::Packet& packet) {
  const wire::Header& header = packet.header;
  if (!active.receiver.wants(header.sequence)) {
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
  if (chunks.empty()) return;
  active.ack_rail = header.rail;
  // Its sender has heard nothing from us, which may be the fault of the path that our ACKs take.
  if (header.has(wire::kProbe)) active.ack_copies_owed = kAckCopies;
  switch (active.receiver.accept(header, received, now)) {
    case Receiver::Arrival::kBeyondWindow:
      ++counters.stray_packets;
      return;
    case Receiver::Arrival::kDuplicate:
      ++counters.duplicates;
      if (header.has(wire::kProbe)) active.rails[header.rail].paths().doubt_ack_path();
      return;
    case Receiver::Arrival::kOutOfOrder:
      ++counters.out_of_order_packets;
      break;
    case Receiver::Arrival::kInOrder:
      break;
  }
  active.reassembler.forget(header.sequence);
  if (header.has(wire::kEndOfBurst) && active.receiver.is_newest(header.sequence)) {
    header.has(wire::kBacklog) ? ledger_.renew(active.claim, now) : ledger_.withdraw(active.claim);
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
