#pragma once

// Tables with an entry for every peer. The usual doubling would leave them mostly empty, and with many peers
// they are most of an endpoint's memory.

#include <tsl/robin_map.h>

#include <cstdint>
#include <vector>

namespace spindrift {

// Out of line, since its callers are hot and it is rare.
template <typename Entry>
[[gnu::noinline]] void grow_to(std::vector<Entry>& table, std::size_t size) {
  if (size > table.capacity()) table.reserve(size + size / 8);
  table.resize(size);
}

// Aligned so that it takes no padding beside a 32-bit value.
struct [[gnu::packed, gnu::aligned(4)]] RandomId {
  struct Hash {
    std::size_t operator()(RandomId id) const { return id.value; }
  };

  RandomId(std::uint64_t given) : value(given) {}
  bool operator==(RandomId other) const { return value == other.value; }

  std::uint64_t value;
};

// By an incarnation or a pairing id.
template <typename Value>
struct RandomIdMap : tsl::robin_map<RandomId, Value, RandomId::Hash> {
  RandomIdMap() { this->max_load_factor(0.85F); }
};

}  // namespace spindrift
