#pragma once

// A packet is a Header, then the sections that its flags announce, in this order: Hello, acknowledgement,
// chunks, trailer. docs/protocol.md says what the fields mean. The structs below are the wire layout.

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "wire/address_format.h"

namespace spindrift::wire {

inline constexpr std::size_t kMinPacketBytes = 1200;
inline constexpr std::size_t kMaxPacketBytes = 9216;

// A receiver takes this many sequence numbers, from its first gap.
inline constexpr std::uint32_t kWindowPackets = 32'768;
// An acknowledgement with this many runs may have left out later ones.
inline constexpr std::size_t kMaxRuns = 200;
inline constexpr std::size_t kMaxReceipts = 16;

// Chunks that no longer fit their path travel in pieces of this size.
inline constexpr std::size_t kPieceBytes = 1024;
inline constexpr std::size_t kMaxPieces = kMaxPacketBytes / kPieceBytes;

inline constexpr std::size_t kChecksumBytes = 4;
// Far below the amount at which AES-GCM's bounds begin to weaken.
inline constexpr std::uint64_t kPacketsPerKey = 1 << 22;

inline constexpr std::int64_t kPatienceUnitNs = 16'000;

enum PacketFlag : std::uint16_t {
  kHasHello = 1 << 0,
  kHasAck = 1 << 1,
  kHasData = 1 << 2,
  kHasEcho = 1 << 3,
  kAckNow = 1 << 4,
  kEndOfBurst = 1 << 5,
  kBacklog = 1 << 6,
  kProbe = 1 << 7,
  kClosing = 1 << 8,
  kPing = 1 << 9,
  kPong = 1 << 10,
  kPadded = 1 << 11,
  kChallenge = 1 << 12,
  kChecksummed = 1 << 13,
  kSealed = 1 << 14,
  kReset = 1 << 15,
  kProtections = kChecksummed | kSealed,
};

struct [[gnu::packed]] Header {
  std::uint8_t version = kVersion;
  std::uint8_t rail = 0;           // the place of the sending interface in the sender's address
  std::uint16_t packet_bytes = 0;  // this header included
  std::uint16_t flags = 0;
  std::uint8_t path = 0;
  std::uint8_t echo_path = 0;     // the best of the destination's paths to the sender
  std::uint8_t attempt = 0;       // 0 for the first transmission of this sequence number
  std::uint8_t piece = 0;         // zero for a whole packet
  std::uint64_t destination = 0;  // its incarnation
  std::uint64_t pairing = 0;      // the sender's id for this pair of endpoints
  std::uint32_t sequence = 0;     // or the token of a ping
  std::uint8_t queue = 0;         // picks one of the destination's sockets; zero is the one that it polls
  std::uint8_t patience = 0;  // how much longer than usual its ACK may wait for a ride, in kPatienceUnitNs

  bool has(PacketFlag flag) const { return (flags & flag) != 0; }
  unsigned piece_index() const { return piece % 16; }
  unsigned piece_count() const { return piece / 16; }
};
static_assert(sizeof(Header) == 32);

struct Hello {
  EncodedAddress address{};
  std::uint32_t features = 0;      // none is defined; unknown ones are ignored
  std::uint32_t forgotten = 0;     // what a challenge says, and what answers it
  std::uint64_t your_pairing = 0;  // zero when not known yet
};
static_assert(sizeof(Hello) == 72);

// Followed by its receipts, then by its runs.
struct AckHeader {
  std::uint32_t next_expected = 0;
  std::uint32_t credit_bytes = 0;
  std::uint32_t clock_ns = 0;          // the acknowledger's, for comparing its paths
  std::uint32_t unread_ns = 0;         // what arrived within so long before the clock may not have been read
  std::uint16_t senders = 0;           // that compete for the acknowledger
  std::uint16_t needless_repairs = 0;  // a running count
  std::uint8_t receipts = 0;
  std::uint8_t runs = 0;
  std::uint16_t direct_kib = 0;  // how much may be in flight to queue zero
};
static_assert(sizeof(AckHeader) == 24);

// The acknowledger has one queue for everything.
inline constexpr std::uint16_t kAllDirect = UINT16_MAX;

// The first run starts at `next_expected`, and each further one where the last ended.
struct Run {
  std::uint16_t missing = 0;
  std::uint16_t arrived = 0;
};
static_assert(sizeof(Run) == 4);

// Times one transmission.
struct [[gnu::packed]] Receipt {
  enum Flag : std::uint8_t {
    kMarked = 1,
    kDuplicate = 2,
    kEarly = 4,  // a duplicate whose original still waited for its acknowledgement
  };

  std::uint32_t sequence = 0;
  std::uint32_t held_ns = 0;  // from its arrival to the acknowledgement; UINT32_MAX when unknown
  std::uint8_t attempt = 0;
  std::uint8_t flags = 0;

  bool has(Flag flag) const { return (flags & flag) != 0; }
};
static_assert(sizeof(Receipt) == 10);

// Followed by the offset, the record's header and the payload.
struct ChunkHeader {
  std::uint16_t payload_bytes = 0;
  std::uint8_t header_bytes = 0;
  std::uint8_t offset_bytes = 0;  // 0, 4 or 8
};
static_assert(sizeof(ChunkHeader) == 4);

// All that lies between the header and the message, in a packet to a datagram endpoint.
struct [[gnu::packed]] DatagramHeader {
  std::uint64_t source = 0;  // its incarnation
  std::uint64_t data = 0;    // for the receiver's completion
  std::uint32_t has_data = 0;
};
static_assert(sizeof(DatagramHeader) == 20);

// The trailer of an encrypted packet.
struct Seal {
  std::uint64_t nonce = 0;
  std::array<std::byte, 16> tag{};
};
static_assert(sizeof(Seal) == 24);

constexpr std::size_t trailer_bytes(std::uint16_t flags) {
  return ((flags & kSealed) != 0 ? sizeof(Seal) : 0) + ((flags & kChecksummed) != 0 ? kChecksumBytes : 0);
}

struct Ack {
  AckHeader header;
  ByteView receipts;
  ByteView runs;

  Receipt receipt(std::size_t index) const {
    return ByteReader(receipts.subspan(index * sizeof(Receipt))).read<Receipt>();
  }
  Run run(std::size_t index) const { return ByteReader(runs.subspan(index * sizeof(Run))).read<Run>(); }
};

struct Chunk {
  ByteView header;
  std::uint64_t offset = 0;
  ByteView payload;
};

// Views of a packet's sections. Those that its flags do not announce are empty.
struct Packet {
  Header header;
  ByteView hello;
  Ack ack;
  ByteView chunks;
};

// Of the packet at the front of a datagram, which may hold more. False unless all of the packet is there.
bool parse_header(ByteView datagram, Header& header);

// What lies between the header and the trailer.
inline ByteView sections_of(const Header& header, ByteView datagram) {
  return datagram.first(header.packet_bytes - trailer_bytes(header.flags)).subspan(sizeof(Header));
}

// In clear text, after the header. False unless every section, down to the last chunk, is whole.
bool parse_sections(ByteView sections, Packet& packet);

// Both steps, for a packet that is not sealed. A checksum is left unchecked.
bool parse_packet(ByteView datagram, Packet& packet);

bool chunks_are_whole(ByteView chunks);

inline Chunk read_chunk(ByteReader& reader) {
  const auto lengths = reader.read<ChunkHeader>();
  Chunk chunk;
  if (lengths.offset_bytes == 4) {
    chunk.offset = reader.read<std::uint32_t>();
  } else if (lengths.offset_bytes == 8) {
    chunk.offset = reader.read<std::uint64_t>();
  } else if (lengths.offset_bytes != 0) {
    reader.take(SIZE_MAX);
  }
  chunk.header = reader.take(lengths.header_bytes);
  chunk.payload = reader.take(lengths.payload_bytes);
  return chunk;
}

// The width of the offset field. All pieces of a cut record have one, so that full packets are equal in size.
constexpr std::uint8_t offset_width(std::uint64_t offset, bool whole_record) {
  if (whole_record) return 0;
  return offset <= UINT32_MAX ? 4 : 8;
}

// Writes all of a chunk but its payload.
inline void write_chunk_start(ByteWriter& writer, ByteView header, std::uint64_t offset, bool whole_record,
                              std::size_t payload_bytes) {
  const std::uint8_t width = offset_width(offset, whole_record);
  writer.write(ChunkHeader{static_cast<std::uint16_t>(payload_bytes),
                           static_cast<std::uint8_t>(header.size()), width});
  if (width == 4) writer.write(static_cast<std::uint32_t>(offset));
  if (width == 8) writer.write(offset);
  writer.append(header);
}

}  // namespace spindrift::wire
