#include "transport/packet_writer.h"

namespace spindrift::transport {
namespace {

constexpr std::array<std::byte, wire::kMaxPacketBytes> kZeros{};

void add_zeros(std::size_t bytes, Burst& burst) {
  if (bytes > 0) burst.add_piece(ByteView(kZeros).first(bytes));
}

void write_chunk_start(const Body& body, ByteWriter& writer) {
  const link::Loan& loan = *body.loan;
  wire::write_chunk_start(writer, ByteView(loan.header).first(loan.header_bytes), loan.offset + body.offset,
                          loan.is_whole(body.payload_bytes), body.payload_bytes);
}

// Ends the packet with `bytes` of the body, from `offset`. A chunk's start lies within any first part.
void add_body(const Body& body, std::size_t offset, std::size_t bytes, ByteWriter& writer, Burst& burst) {
  if (body.loan == nullptr) {
    burst.add_packet(writer.written().size());
    if (const std::byte* chunks = body.parcel != nullptr ? body.parcel->bytes() : body.copy)
      burst.add_piece({chunks + offset, bytes});
    return;
  }
  const std::size_t start_bytes = body.wire_bytes - body.payload_bytes;
  if (offset == 0) {
    write_chunk_start(body, writer);
    offset = start_bytes;
    bytes -= start_bytes;
  }
  burst.add_packet(writer.written().size());
  body.loan->payload.slice(body.offset + offset - start_bytes, bytes).for_each_piece([&](ByteView piece) {
    burst.add_piece(piece);
  });
}

wire::Header data_header(const BurstPlan& plan, const SentPacket& packet) {
  return {.packet_bytes = packet.body.wire_bytes,
          .flags = static_cast<std::uint16_t>(plan.flags | wire::kHasData |
                                              (packet.ends_burst ? wire::kEndOfBurst : 0) |
                                              (packet.ends_burst && plan.ack_now ? wire::kAckNow : 0)),
          .path = plan.path,
          .attempt = static_cast<std::uint8_t>(packet.attempts - 1),
          .sequence = packet.sequence,
          .queue = plan.queue,
          .patience = plan.patience};
}

// A train's other packets differ from its first, which the burst ends with, only in their numbers and bodies.
[[gnu::noinline, gnu::flatten]] void write_rest_of_train(const Peer& peer, const SentPacket& train,
                                                         Burst& burst) {
  ByteReader first({static_cast<const std::byte*>(burst.pieces_of(burst.packets() - 1)[0].iov_base),
                    sizeof(wire::Header) + (peer.knows_us ? 0 : sizeof(wire::Hello))});
  const auto header = first.read<wire::Header>();
  for (std::uint32_t index = 1; index < train.count; ++index) {
    std::byte* start = burst.header_room().data();
    ByteWriter writer(burst.header_room());
    writer.write(header);
    const std::uint32_t sequence = train.sequence + index;
    std::memcpy(start + offsetof(wire::Header, sequence), &sequence, sizeof(sequence));
    if (!peer.knows_us) writer.append(first.rest());
    add_body(train.body.after(index), 0, train.body.wire_bytes, writer, burst);
    add_zeros(wire::trailer_bytes(peer.protection), burst);
  }
}

}  // namespace

// Each peer's paths start at another port, so that the first few of all peers do not share their sockets. All
// endpoints of our host start alike for one peer, which keeps its flows few.
void PacketWriter::aim(Burst& burst, const Peer& peer, const Route& route, Path path) const {
  const std::uint32_t port =
      (static_cast<std::uint16_t>(peer.incarnation) + path) % static_cast<std::uint32_t>(paths_);
  burst.reset(route.destination, static_cast<std::uint8_t>(port), route.local);
}

void PacketWriter::write_data(ActivePeer& active, const BurstPlan& plan, Nanos now, Burst& burst) {
  aim(burst, active.peer, plan.rail->route(), plan.path);
  if (plan.first().body.wire_bytes <= active.peer.shape().room_bytes()) [[likely]] {
    write_packets(active, plan, now, burst);
  } else {
    write_pieces(active, plan, burst);
  }
  if (plan.room.block != nullptr) burst.join(plan.room.bytes, plan.room.scratch);
  if (plan.room.shared) burst.share();
  protect(active.peer, active.session.get(), burst);
}

void PacketWriter::write_packets(ActivePeer& active, const BurstPlan& plan, Nanos now, Burst& burst) {
  const PacketShape shape = active.peer.shape();
  for (const SentPacket* train : plan.trains()) {
    const Body& body = train->body;
    wire::Header header = data_header(plan, *train);
    // A goodbye cannot ride, since "backlog" would then mean that data was dropped.
    if (header.has(wire::kEndOfBurst) && active.acks.owed() && ack_flags_ == wire::kHasAck) {
      const std::size_t most_bytes = plan.packets == 1
                                         ? shape.most_bytes
                                         : std::min(burst.segment_bytes(), Burst::kMaxBytes - burst.bytes());
      if (shape.overhead_bytes + active.arrivals.ack_bytes() + body.wire_bytes <= most_bytes) {
        header.flags |= wire::kHasAck;
      }
    }
    ByteWriter writer(burst.header_room());
    write_sections(active, *plan.rail, header, now, writer);
    add_body(body, 0, body.wire_bytes, writer, burst);
    add_zeros(wire::trailer_bytes(active.peer.protection), burst);
    if (train->count > 1) write_rest_of_train(active.peer, *train, burst);
  }
  // Full packets leave an ACK no room, but a segmented send may end in a short packet.
  if (plan.packets > 1 && plan.packets < Burst::kMaxPackets && active.acks.owed() &&
      active.acks.copies_owed() == 0 && burst.bytes() == plan.packets * burst.segment_bytes() &&
      shape.overhead_bytes + active.arrivals.ack_bytes() <=
          std::min(burst.segment_bytes(), Burst::kMaxBytes - burst.bytes())) {
    add_ack(active, *plan.rail, plan.path, now, burst);
  }
}

void PacketWriter::write_pieces(ActivePeer& active, const BurstPlan& plan, Burst& burst) {
  const Body& body = plan.first().body;
  const std::size_t count = (body.wire_bytes + wire::kPieceBytes - 1) / wire::kPieceBytes;
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t offset = index * wire::kPieceBytes;
    wire::Header header = data_header(plan, plan.first());
    header.packet_bytes = static_cast<std::uint16_t>(std::min(wire::kPieceBytes, body.wire_bytes - offset));
    header.piece = static_cast<std::uint8_t>(count << 4 | index);
    ByteWriter writer(burst.header_room());
    write_start(active.peer, plan.rail->route(), header, writer);
    add_body(body, offset, header.packet_bytes, writer, burst);
    add_zeros(wire::trailer_bytes(active.peer.protection), burst);
  }
}

void PacketWriter::write_ack(ActivePeer& active, Nanos now, Burst& burst) {
  const bool is_copy = active.acks.next_is_copy();
  Rail& rail = is_copy ? active.rails.working_like(active.ack_rail) : active.rails[active.ack_rail];
  const Path path = is_copy ? rail.paths().for_ack_copy(now, active.acks.next_is_last_resort())
                            : rail.paths().for_ack(now, active.claim.linked());
  aim(burst, active.peer, rail.route(), path);
  add_ack(active, rail, path, now, burst);
  protect(active.peer, active.session.get(), burst);
}

void PacketWriter::add_ack(ActivePeer& active, Rail& rail, Path path, Nanos now, Burst& burst) {
  ByteWriter writer(burst.header_room());
  write_sections(active, rail, {.flags = ack_flags_, .path = path}, now, writer);
  burst.add_packet(writer.written().size());
  add_zeros(wire::trailer_bytes(active.peer.protection), burst);
}

void PacketWriter::write_signal(ActivePeer& active, const Signal& signal, Burst& burst) {
  const Route& route = active.rails[signal.rail].route();
  const std::size_t overhead_bytes = active.peer.overhead_bytes();
  const auto padding_bytes =
      static_cast<std::uint16_t>(std::max<std::size_t>(signal.padded_bytes, overhead_bytes) - overhead_bytes);
  aim(burst, active.peer, route, signal.path);
  if (signal.wants_errors) burst.ask_for_errors();
  wire::Header header{
      .packet_bytes = padding_bytes, .flags = signal.flags, .path = signal.path, .sequence = signal.token};
  if (signal.echo) {
    header.flags |= wire::kHasEcho;
    header.echo_path = *signal.echo;
  }
  ByteWriter writer(burst.header_room());
  write_start(active.peer, route, header, writer);
  burst.add_packet(writer.written().size());
  add_zeros(padding_bytes + wire::trailer_bytes(active.peer.protection), burst);
  protect(active.peer, active.session.get(), burst);
}

void PacketWriter::write_notice(Notice& notice, Path path, Burst& burst) {
  aim(burst, notice.peer, notice.route, path);
  ByteWriter writer(burst.header_room());
  write_start(notice.peer, notice.route, {.flags = notice.flags, .path = path}, writer);
  burst.add_packet(writer.written().size());
  add_zeros(wire::trailer_bytes(notice.peer.protection), burst);
  Session once(0);
  protect(notice.peer, &once, burst);
}

// `header` comes with the size of the body alone.
void PacketWriter::write_sections(ActivePeer& active, Rail& rail, wire::Header header, Nanos now,
                                  ByteWriter& writer) {
  if (header.has(wire::kHasAck))
    header.packet_bytes += static_cast<std::uint16_t>(active.arrivals.ack_bytes());
  if (rail.return_paths().has_best()) {
    header.flags |= wire::kHasEcho;
    header.echo_path = rail.return_paths().best();
  }
  write_start(active.peer, rail.route(), header, writer);
  if (header.has(wire::kHasAck)) {
    active.arrivals.write_ack(writer, shares_.advice(now), now);
    if (active.acks.on_ack_sent()) active.arrivals.drop_receipts();
  }
}

void PacketWriter::write_start(const Peer& peer, const Route& route, wire::Header header,
                               ByteWriter& writer) {
  header.rail = route.local;
  header.packet_bytes += static_cast<std::uint16_t>(peer.overhead_bytes());
  header.flags |= peer.protection;
  header.destination = peer.incarnation;
  header.pairing = peer.our_pairing;
  if (!peer.knows_us) header.flags |= wire::kHasHello;
  writer.write(header);
  if (peer.knows_us) return;
  writer.write(
      wire::Hello{.address = own_, .forgotten = peer.its_forgotten, .your_pairing = peer.its_pairing});
}

void PacketWriter::protect(Peer& peer, Session* session, Burst& burst) {
  if (peer.protection == wire::kChecksummed) guard_.add_checksums(burst);
  if (peer.protection == wire::kSealed) guard_.seal(burst, *session, peer.next_nonce);
}

}  // namespace spindrift::transport
