#pragma once

// The header of a read, a write or an atomic.

#include <array>
#include <cassert>
#include <cstdint>
#include <optional>
#include <span>

#include "base/bytes.h"
#include "wire/record.h"

namespace spindrift::wire {

inline constexpr std::size_t kMaxRanges = 4;
// To one peer. It bounds what a target may have to keep, and the replies that it may have to queue.
inline constexpr std::uint16_t kMaxOpenAccesses = 1024;
inline constexpr std::size_t kMaxOrderedBytes = 8192;
inline constexpr std::size_t kMaxAtomicBytes = 4096;

struct Range {
  std::uint64_t key;
  std::uint64_t address;
  std::uint64_t bytes;
};
static_assert(sizeof(Range) == 24);

inline constexpr std::size_t kMaxAccessHeaderBytes = 22 + kMaxRanges * sizeof(Range);

struct Access {
  RecordType type = RecordType::kWrite;
  std::uint8_t part = 0;  // of a write: the range that this record's payload is for
  std::uint8_t range_count = 0;
  bool fetches = false;  // this and the next two: of an atomic
  std::uint8_t atomic_type = 0;
  std::uint8_t atomic_op = 0;
  std::uint16_t update_number = 0;  // if updates()
  std::uint32_t number = 0;
  std::uint32_t operation_id = 0;
  std::optional<std::uint64_t> data;
  std::uint64_t bytes = 0;  // of all ranges
  std::array<Range, kMaxRanges> range_slots;

  bool numbered() const { return type != RecordType::kLongWrite; }
  // Whether it changes memory and fetches nothing. Such accesses end in the order of their posting.
  bool updates() const { return type != RecordType::kRead && !fetches; }
  std::uint32_t credit_cost() const { return data ? kEnvelopeCostBytes : 0; }
  std::span<const Range> ranges() const { return {range_slots.data(), range_count}; }
  std::uint64_t part_bytes() const { return part < range_count ? range_slots[part].bytes : 0; }

  void add(const Range& range) {
    assert(range_count < kMaxRanges);
    range_slots[range_count++] = range;
    bytes += range.bytes;
  }
};

using AccessBuffer = std::array<std::byte, kMaxAccessHeaderBytes>;

ByteView encode(const Access& access, AccessBuffer& buffer);

// Into a new Access. It checks lengths against the limits above, but not an atomic's type and operation.
bool decode(ByteView header, Access& access);

}  // namespace spindrift::wire
