#include "wire/packet.h"

namespace spindrift::wire {
namespace {

bool parse_ack(ByteReader& reader, Ack& ack) {
  ack.header = reader.read<AckHeader>();
  ack.receipts = reader.take(ack.header.receipts * sizeof(Receipt));
  ack.runs = reader.take(ack.header.runs * sizeof(Run));
  if (!reader.ok()) return false;
  std::size_t covered = 0;
  for (std::size_t index = 0; index < ack.header.runs; ++index)
    covered += std::size_t{ack.run(index).missing} + ack.run(index).arrived;
  return ack.header.receipts <= kMaxReceipts && ack.header.runs <= kMaxRuns && covered <= kWindowPackets;
}

bool piece_is_whole(const Header& header, std::size_t bytes) {
  const unsigned count = header.piece_count();
  if (count < 2 || count > kMaxPieces || header.piece_index() >= count) return false;
  return header.piece_index() + 1 < count ? bytes == kPieceBytes : bytes > 0 && bytes <= kPieceBytes;
}

}  // namespace

bool chunks_are_whole(ByteView chunks) {
  ByteReader reader(chunks);
  do {
    const Chunk chunk = read_chunk(reader);
    if (chunk.offset > UINT64_MAX - chunk.payload.size()) return false;
  } while (!reader.rest().empty());
  return reader.ok();
}

bool parse_header(ByteView datagram, Header& header) {
  if (datagram.size() < sizeof(Header)) return false;
  std::memcpy(&header, datagram.data(), sizeof(Header));
  return header.version == kVersion && header.packet_bytes >= sizeof(Header) + trailer_bytes(header.flags) &&
         header.packet_bytes <= std::min(datagram.size(), kMaxPacketBytes);
}

bool parse_sections(ByteView sections, Packet& packet) {
  const Header& header = packet.header;
  ByteReader reader(sections);
  if (header.has(kHasHello)) packet.hello = reader.take(sizeof(Hello));
  if (header.has(kHasAck) && !parse_ack(reader, packet.ack)) return false;
  packet.chunks = reader.rest();
  if (!reader.ok()) return false;
  if (!header.has(kHasData)) return packet.chunks.empty() || header.has(kPadded);
  if (header.piece != 0) return piece_is_whole(header, packet.chunks.size());
  return packet.chunks.empty() || chunks_are_whole(packet.chunks);
}

bool parse_packet(ByteView datagram, Packet& packet) {
  return parse_header(datagram, packet.header) && !packet.header.has(kSealed) &&
         parse_sections(sections_of(packet.header, datagram), packet);
}

}  // namespace spindrift::wire
