#include "transport/packet_writer.h"

namespace spindrift::transport {
namespace {

void add_body(const Body& body, ByteWriter& writer, Burst& burst) {
  if (body.parcel != nullptr) {
    burst.add_packet(writer.written().size());
    burst.add_piece(ByteView(body.parcel->bytes).first(body.wire_bytes));
    return;
  }
  const link::Loan& loan = *body.loan;
  wire::write_chunk_start(writer, ByteView(loan.header).first(loan.header_bytes), body.offset,
                          body.payload_bytes == loan.payload.size(), body.payload_bytes);
  burst.add_packet(writer.written().size());
  loan.payload.slice(body.offset, body.payload_bytes).for_each_piece([&](ByteView piece) {
    burst.add_piece(piece);
  });
}

}  // namespace

void PacketWriter::write_data(ActivePeer& active, const BurstPlan& plan, Nanos now, Burst& burst) {
  const Peer& peer = active.peer;
  burst.reset(peer.locator, plan.path);
  for (std::size_t index = 0; index < plan.count; ++index) {
    const SentPacket& packet = *plan.packets[index];
    wire::Header header{.packet_bytes = packet.body.wire_bytes,
                        .flags = static_cast<std::uint16_t>(plan.flags | wire::kHasData),
                        .path = plan.path,
                        .attempt = static_cast<std::uint8_t>(packet.attempts - 1),
                        .sequence = packet.sequence};
    if (index + 1 == plan.count) {
      header.flags |= wire::kEndOfBurst;
      if (plan.ack_now) header.flags |= wire::kAckNow;
      const std::size_t room_bytes =
          index == 0 ? peer.packet_bytes : std::min(burst.segment_bytes(), Burst::kMaxBytes - burst.bytes());
      if (active.receiver.owes_ack() &&
          peer.header_bytes() + active.receiver.ack_bytes() + packet.body.wire_bytes <= room_bytes) {
        header.flags |= ack_flags_;
      }
    }
    ByteWriter writer(burst.header_room());
    write_sections(active, header, now, writer);
    add_body(packet.body, writer, burst);
  }
}

void PacketWriter::write_ack(ActivePeer& active, Nanos now, Burst& burst) {
  PathSelector& paths = active.sender.paths();
  const Path path = active.ack_copies_owed == 1 ? paths.for_ack_copy(now) : paths.for_ack(now);
  burst.reset(active.peer.locator, path);
  ByteWriter writer(burst.header_room());
  write_sections(active, {.flags = ack_flags_, .path = path}, now, writer);
  burst.add_packet(writer.written().size());
}

// `header` comes with the size of the body alone.
void PacketWriter::write_sections(ActivePeer& active, wire::Header header, Nanos now, ByteWriter& writer) {
  const Peer& peer = active.peer;
  header.packet_bytes += static_cast<std::uint16_t>(
      peer.header_bytes() + (header.has(wire::kHasAck) ? active.receiver.ack_bytes() : 0));
  header.destination = peer.incarnation;
  header.pairing = peer.our_pairing;
  if (!peer.knows_us) header.flags |= wire::kHasHello;
  if (active.return_paths.has_best()) {
    header.flags |= wire::kHasEcho;
    header.echo_path = active.return_paths.best();
  }
  writer.write(header);
  if (!peer.knows_us) writer.write(wire::Hello{.address = own_, .your_pairing = peer.its_pairing});
  if (header.has(wire::kHasAck)) {
    ledger_.expire(now);
    active.receiver.write_ack(writer, now, ledger_.credit_bytes(), ledger_.senders());
    if (active.ack_copies_owed > 0) --active.ack_copies_owed;
    if (active.ack_copies_owed == 0) active.receiver.note_acknowledged();
  }
}

}  // namespace spindrift::transport
