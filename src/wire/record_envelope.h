#pragma once

// The header of a message's first record. It is inline because every small message passes through it.

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "wire/record.h"

namespace spindrift::wire {

// A short message is whole, wants no answer and arrives in one fragment, so its header holds no length.
inline constexpr std::size_t kMaxShortBytes = 256;
inline constexpr std::size_t kMaxEnvelopeBytes = 36;

struct Envelope {
  enum Flag : std::uint8_t {
    kTagged = 1,
    kHasCqData = 2,
    kAnswerWhenProcessed = 4,  // whole in a receive's buffer, or stored for one
    kAnswerWhenReceived = 8,
    kShortOfCredit = 16,  // with more credit, the first part would have been longer
  };
  static constexpr std::uint8_t kShortFlags = kTagged | kHasCqData;
  static constexpr std::uint8_t kAnswerFlags = kAnswerWhenProcessed | kAnswerWhenReceived;
  static constexpr std::uint8_t kKnownFlags = kShortFlags | kAnswerFlags | kShortOfCredit;

  std::uint8_t flags = 0;
  std::uint32_t number = 0;
  std::uint64_t tag = 0;
  std::uint64_t data = 0;
  std::uint64_t message_bytes = 0;
  std::uint32_t first_bytes = 0;  // in this record: the whole message, or a multiple of 1 KiB
  std::uint32_t operation_id = 0;

  bool has(std::uint8_t any_of) const { return (flags & any_of) != 0; }
  bool whole() const { return first_bytes == message_bytes; }
};

using EnvelopeBuffer = std::array<std::byte, kMaxEnvelopeBytes>;

inline ByteView encode(const Envelope& envelope, EnvelopeBuffer& buffer) {
  const bool is_short = envelope.message_bytes <= kMaxShortBytes && envelope.whole() &&
                        (envelope.flags & ~Envelope::kShortFlags) == 0;
  ByteWriter writer(buffer);
  writer.write(is_short ? RecordType::kShortMessage : RecordType::kMessage);
  writer.write(envelope.flags);
  writer.write(envelope.number);
  if (envelope.has(Envelope::kTagged)) writer.write(envelope.tag);
  if (envelope.has(Envelope::kHasCqData)) writer.write(envelope.data);
  if (!is_short) {
    writer.write(envelope.message_bytes);
    writer.write(envelope.operation_id);
    writer.write(static_cast<std::uint16_t>((envelope.first_bytes + kKiB - 1) / kKiB));
  }
  return writer.written();
}

// `fragment_bytes` is the length of the fragment that the header came with.
inline bool decode(ByteView header, std::uint64_t fragment_bytes, Envelope& envelope) {
  ByteReader reader(header);
  const auto type = reader.read<RecordType>();
  envelope.flags = reader.read<std::uint8_t>();
  envelope.number = reader.read<std::uint32_t>();
  envelope.tag = envelope.has(Envelope::kTagged) ? reader.read<std::uint64_t>() : 0;
  envelope.data = envelope.has(Envelope::kHasCqData) ? reader.read<std::uint64_t>() : 0;
  if (type == RecordType::kShortMessage) {
    if ((envelope.flags & ~Envelope::kShortFlags) != 0 || fragment_bytes > kMaxShortBytes) return false;
    envelope.message_bytes = envelope.first_bytes = static_cast<std::uint32_t>(fragment_bytes);
    envelope.operation_id = 0;
  } else {
    if (type != RecordType::kMessage || (envelope.flags & ~Envelope::kKnownFlags) != 0) return false;
    envelope.message_bytes = reader.read<std::uint64_t>();
    envelope.operation_id = reader.read<std::uint32_t>();
    const std::uint64_t first_limit = reader.read<std::uint16_t>() * kKiB;
    if (first_limit > kMaxFirstPartBytes) return false;
    envelope.first_bytes = static_cast<std::uint32_t>(std::min(first_limit, envelope.message_bytes));
  }
  return reader.ok() && reader.rest().empty();
}

}  // namespace spindrift::wire
