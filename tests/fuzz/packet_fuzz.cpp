// Every decoder of bytes from the wire: packets, the records in them, and addresses.

#include <algorithm>

#include "fuzz/fuzz.h"
#include "wire/packet.h"
#include "wire/record_access.h"
#include "wire/record_envelope.h"

namespace spindrift::fuzz {

void check_address(ByteView bytes) {
  const Result<Address> address = wire::decode_address(bytes);
  if (!address) return require(!address.error().message.empty(), "a refused address has a reason");
  require(wire::decode_address(wire::encode_address(*address)).value() == *address, "an address survives");
  require(address->locators.size() <= Locators::kMost, "the rails fit a mask");
  for (std::size_t rail = 0; rail < address->locators.size(); ++rail) {
    require(!to_string(address->locators[rail]).empty(), "a locator has a name");
  }
}

void check_record(ByteView header, std::size_t payload_bytes) {
  if (wire::Envelope envelope; wire::decode(header, payload_bytes, envelope)) {
    require(envelope.first_bytes <= std::min<std::uint64_t>(envelope.message_bytes, wire::kMaxFirstPartBytes),
            "a first part is within its message and its limit");
    wire::EnvelopeBuffer buffer;
    wire::Envelope again;
    require(wire::decode(wire::encode(envelope, buffer), envelope.first_bytes, again) &&
                again.flags == envelope.flags && again.number == envelope.number &&
                again.tag == envelope.tag && again.data == envelope.data &&
                again.message_bytes == envelope.message_bytes && again.first_bytes == envelope.first_bytes,
            "an envelope survives");
  }
  if (wire::Access access; wire::decode(header, access)) {
    for (const wire::Range& range : access.ranges()) require(range.bytes <= access.bytes, "no sum overflows");
    wire::AccessBuffer buffer;
    require(std::ranges::equal(wire::encode(access, buffer), header), "an access survives");
  }
}

void check_sections(const wire::Packet& packet) {
  const wire::Header& header = packet.header;
  const std::size_t ack_bytes = header.has(wire::kHasAck) ? sizeof(wire::AckHeader) : 0;
  require(sizeof(header) + packet.hello.size() + ack_bytes + packet.ack.receipts.size() +
                  packet.ack.runs.size() + packet.chunks.size() + wire::trailer_bytes(header.flags) ==
              header.packet_bytes,
          "the sections add up to the packet");
  require(packet.ack.receipts.size() == packet.ack.header.receipts * sizeof(wire::Receipt) &&
              packet.ack.runs.size() == packet.ack.header.runs * sizeof(wire::Run),
          "an ACK holds what it announces");
  if (header.has(wire::kHasHello)) check_address(packet.hello.first(wire::kAddressBytes));
  if (!header.has(wire::kHasData)) return;
  if (header.piece != 0) {
    return require(header.piece_index() * wire::kPieceBytes + packet.chunks.size() <= wire::kMaxPacketBytes,
                   "a piece lies within a packet");
  }
  for (ByteReader reader(packet.chunks); !reader.rest().empty();) {
    const wire::Chunk chunk = wire::read_chunk(reader);
    require(reader.ok() && chunk.offset + chunk.payload.size() >= chunk.offset, "a chunk is whole");
    check_record(chunk.header, chunk.payload.size());
  }
}

void decode_everything(ByteView input) {
  check_address(input);
  check_record(input, input.size());
  for (wire::Packet packet; wire::parse_packet(input, packet); packet = {}) {
    check_sections(packet);
    input = input.subspan(packet.header.packet_bytes);
  }
}

}  // namespace spindrift::fuzz

SPINDRIFT_FUZZ_TARGET(spindrift::fuzz::decode_everything);
