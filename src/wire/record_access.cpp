#include "wire/record_access.h"

#include <algorithm>
#include <limits>

namespace spindrift::wire {
namespace {

constexpr unsigned kAccessFetches = 1;
constexpr unsigned kAccessHasData = 2;
constexpr unsigned kAccessPartShift = 2;
constexpr unsigned kAccessPartMask = 3 << kAccessPartShift;

struct AccessRules {
  unsigned known_flags = 0;
  std::uint64_t max_bytes = std::numeric_limits<std::uint64_t>::max();
};

std::optional<AccessRules> access_rules(RecordType type) {
  switch (type) {
    case RecordType::kWrite:
      return AccessRules{kAccessHasData | kAccessPartMask, kMaxOrderedBytes};
    case RecordType::kLongWrite:
      return AccessRules{kAccessHasData | kAccessPartMask};
    case RecordType::kRead:
      return AccessRules{kAccessHasData};
    case RecordType::kAtomic:
      return AccessRules{kAccessHasData | kAccessFetches, kMaxAtomicBytes};
    default:
      return std::nullopt;
  }
}

}  // namespace

ByteView encode(const Access& access, AccessBuffer& buffer) {
  ByteWriter writer(buffer);
  writer.write(access.type);
  writer.write(static_cast<std::uint8_t>((access.fetches ? kAccessFetches : 0) |
                                         (access.data ? kAccessHasData : 0) |
                                         access.part << kAccessPartShift));
  if (access.numbered()) writer.write(access.number);
  writer.write(access.operation_id);
  if (access.updates()) writer.write(access.update_number);
  if (access.type == RecordType::kAtomic) {
    writer.write(access.atomic_type);
    writer.write(access.atomic_op);
  }
  if (access.data) writer.write(*access.data);
  for (const Range& range : access.ranges()) writer.write(range);
  return writer.written();
}

bool decode(ByteView header, Access& access) {
  ByteReader reader(header);
  access.type = reader.read<RecordType>();
  const unsigned flags = reader.read<std::uint8_t>();
  const std::optional<AccessRules> rules = access_rules(access.type);
  if (!rules || (flags & ~rules->known_flags) != 0) return false;
  access.fetches = (flags & kAccessFetches) != 0;
  access.part = static_cast<std::uint8_t>((flags & kAccessPartMask) >> kAccessPartShift);
  if (access.numbered()) access.number = reader.read<std::uint32_t>();
  access.operation_id = reader.read<std::uint32_t>();
  if (access.updates()) access.update_number = reader.read<std::uint16_t>();
  if (access.type == RecordType::kAtomic) {
    access.atomic_type = reader.read<std::uint8_t>();
    access.atomic_op = reader.read<std::uint8_t>();
  }
  if ((flags & kAccessHasData) != 0) access.data = reader.read<std::uint64_t>();
  while (!reader.rest().empty()) {
    const auto range = reader.read<Range>();
    if (access.range_count == kMaxRanges || range.bytes > rules->max_bytes - access.bytes) return false;
    access.add(range);
  }
  return reader.ok() && access.part < std::max<std::uint8_t>(access.range_count, 1);
}

}  // namespace spindrift::wire
