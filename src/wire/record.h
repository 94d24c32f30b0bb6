#pragma once

// The headers of the message layer's records, as docs/protocol-messages.md specifies them.
// Every header starts with a type and a byte of flags. Decoders reject a wrong length and unknown flags.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>

#include "base/bytes.h"

namespace spindrift::wire {

enum class RecordType : std::uint8_t {
  kNone = 0,
  kShortMessage = 1,
  kMessage = 2,
  kGrant = 3,
  kBulk = 4,
  kCredit = 5,
  kAnswer = 6,
  kFlush = 7,
  kWrite = 8,
  kLongWrite = 9,
  kRead = 10,
  kAtomic = 11,
  kReply = 12,
  kCreditRequest = 13,
  kCreditRecall = 14,
  kCreditReturn = 15,
};

inline RecordType record_type(ByteView header) {
  return header.empty() ? RecordType::kNone : static_cast<RecordType>(header[0]);
}

// Both counters start just short of their wrap, so that every run crosses it.
inline constexpr std::uint32_t kFirstRecordNumber = 0xffff'ff00;
inline constexpr std::uint32_t kCreditOrigin = 0xfff0'0000;

// Every sender starts with this, so it is small: one inject of the largest size.
inline constexpr std::uint32_t kBaseCreditBytes = 9 * kKiB;
inline constexpr std::uint32_t kMaxFirstPartBytes = 4 * kMiB;
// What keeping an envelope or a remote completion takes, with room for a first part of kTinyBytes.
inline constexpr std::uint32_t kEnvelopeCostBytes = 512;
inline constexpr std::uint32_t kTinyBytes = 64;

// What a message with this first part, of at most kMaxFirstPartBytes, takes from its sender's credit.
constexpr std::uint32_t credit_cost(std::uint64_t first_bytes) {
  return kEnvelopeCostBytes +
         (first_bytes <= kTinyBytes ? 0 : std::bit_ceil(static_cast<std::uint32_t>(first_bytes)));
}

// Headers of a fixed length.

// Asks for the `bytes` that follow a message's first part.
struct [[gnu::packed]] Grant {
  RecordType type = RecordType::kGrant;
  std::uint8_t flags = 0;
  std::uint32_t operation_id = 0;
  std::uint64_t receive_id = 0;
  std::uint64_t bytes = 0;
};
static_assert(sizeof(Grant) == 22);

// Carries the granted bytes.
struct [[gnu::packed]] Bulk {
  RecordType type = RecordType::kBulk;
  std::uint8_t flags = 0;
  std::uint64_t receive_id = 0;
};
static_assert(sizeof(Bulk) == 10);

struct [[gnu::packed]] Credit {
  RecordType type = RecordType::kCredit;
  std::uint8_t flags = 0;
  std::uint32_t limit = 0;  // cumulative, from kCreditOrigin
};
static_assert(sizeof(Credit) == 6);

// Says that the sender's next operation waits for this limit.
struct [[gnu::packed]] CreditRequest {
  RecordType type = RecordType::kCreditRequest;
  std::uint8_t flags = 0;
  std::uint32_t limit = 0;
};
static_assert(sizeof(CreditRequest) == 6);

// Asks an idle sender for its credit beyond the base, which others need.
struct [[gnu::packed]] CreditRecall {
  RecordType type = RecordType::kCreditRecall;
  std::uint8_t flags = 0;
};
static_assert(sizeof(CreditRecall) == 2);

// Spends credit on nothing.
struct [[gnu::packed]] CreditReturn {
  RecordType type = RecordType::kCreditReturn;
  std::uint8_t flags = 0;
  std::uint32_t cost_bytes = 0;
};
static_assert(sizeof(CreditReturn) == 6);

enum class Verdict : std::uint8_t {
  kDone = 0,
  kBadKey = 1,
  kOutOfRange = 2,
  kNoAccess = 3,
  kDeviceFailed = 4,
  kNoDeviceAtomics = 5
};

// Ends an operation that returns no data.
struct [[gnu::packed]] Answer {
  RecordType type = RecordType::kAnswer;
  std::uint8_t flags = 0;
  std::uint32_t operation_id = 0;
  Verdict verdict = Verdict::kDone;
};
static_assert(sizeof(Answer) == 7);

// Asks for an answer once the first parts of all earlier messages have arrived.
struct [[gnu::packed]] Flush {
  RecordType type = RecordType::kFlush;
  std::uint8_t flags = 0;
  std::uint32_t number = 0;
  std::uint32_t operation_id = 0;
};
static_assert(sizeof(Flush) == 10);

// Carries what a read or an atomic fetched.
struct [[gnu::packed]] Reply {
  RecordType type = RecordType::kReply;
  std::uint8_t flags = 0;
  std::uint32_t operation_id = 0;
  std::uint64_t offset = 0;  // of this record's payload, within all that was fetched
};
static_assert(sizeof(Reply) == 14);

template <typename Header>
concept FixedHeader = alignof(Header) == 1 && std::has_unique_object_representations_v<Header>;

template <FixedHeader Header>
ByteView bytes_of(const Header& header) {
  return std::as_bytes(std::span(&header, 1));
}

template <FixedHeader Header>
std::optional<Header> decode_fixed(ByteView bytes) {
  if (bytes.size() != sizeof(Header)) return std::nullopt;
  const auto header = ByteReader(bytes).read<Header>();
  if (header.type != Header{}.type || header.flags != 0) return std::nullopt;
  return header;
}

}  // namespace spindrift::wire
