#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>

namespace spindrift::message {

struct RegionSpec {
  std::uint64_t key = 0;
  std::span<const iovec> iovs;     // at most link::kMaxIovs; peers see them as one range
  std::uint64_t base_address = 0;  // what peers call its first byte
  bool remote_read = false;
  bool remote_write = false;
};

// The memory that peers may read and write, shared by the endpoints of a domain.
class RegionTable {
 public:
  // False when the key is taken.
  bool add(const RegionSpec& region);

  // Nothing touches the region's memory after this, not even a transfer that was under way.
  void remove(std::uint64_t key);
};

}  // namespace spindrift::message
