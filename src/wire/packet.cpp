#include "wire/packet.h"

namespace spindrift::wire {
namespace {

bool parse_ack(ByteReader& reader, Ack& ack) {
  ack.header = reader.read<AckHeader>();
  ack.receipts = reader.take(ack.header.receipts * sizeof(Receipt));
  ack.bitmap = reader.take(ack.header.bitmap_words * sizeof(std::uint64_t));
  return ack.header.receipts <= kMaxReceipts && ack.header.bitmap_words <= kWindowPackets / 64;
}

bool chunks_are_whole(ByteView chunks) {
  ByteReader reader(chunks);
  do {
    const Chunk chunk = read_chunk(reader);
    if (chunk.offset > UINT64_MAX - chunk.payload.size()) return false;
  } while (!reader.rest().empty());
  return reader.ok();
}

}  // namespace

bool parse_packet(ByteView datagram, Packet& packet) {
  packet.header = ByteReader(datagram).read<Header>();
  const Header& header = packet.header;
  if (header.version != kVersion || (header.flags & ~kKnownPacketFlags) != 0) return false;
  if (header.packet_bytes < sizeof(Header) || header.packet_bytes > datagram.size()) return false;
  ByteReader reader(datagram.first(header.packet_bytes).subspan(sizeof(Header)));
  if (header.has(kHasHello)) packet.hello = reader.take(sizeof(Hello));
  if (header.has(kHasAck) && !parse_ack(reader, packet.ack)) return false;
  packet.chunks = reader.rest();
  return reader.ok() && (header.has(kHasData) ? chunks_are_whole(packet.chunks) : packet.chunks.empty());
}

}  // namespace spindrift::wire
