#pragma once

#include <sys/uio.h>
#include <tsl/robin_map.h>

#include <cstdint>
#include <memory>
#include <span>

#include "base/intrusive_list.h"
#include "message/iov_copy.h"
#include "message/keyed_queues.h"
#include "staging/stage.h"

namespace spindrift::message {

struct RegionSpec {
  std::uint64_t key = 0;
  std::span<const iovec> iovs;     // at most link::kMaxIovs; peers see them as one range
  std::uint64_t base_address = 0;  // what peers call its first byte
  bool remote_read = false;
  bool remote_write = false;
  staging::Stage* stage = nullptr;  // for device memory
};

// A transfer's hold on a region's memory. It ends when it is destroyed.
class Lease : public ListHook<Lease> {
 public:
  struct Extent {
    std::uint64_t offset = 0;  // within the region
    std::uint64_t bytes = 0;
  };
  // The first byte of a copy, which leases that overlap share.
  using Remains = std::shared_ptr<std::byte[]>;

  // The region is being removed: stop using its memory before returning. `remains` holds `still_reads`.
  virtual void revoke(const Remains& remains) = 0;

  Extent still_reads;

 protected:
  ~Lease() = default;
};

struct Region {
  std::uint64_t base_address = 0;
  bool remote_read = false;
  bool remote_write = false;
  IovCopy memory;
  staging::Stage* stage = nullptr;
  IntrusiveList<Lease, Lease> leases;
};

// The memory that peers may read and write, shared by the endpoints of a domain.
class RegionTable {
 public:
  // False when the key is taken.
  bool add(const RegionSpec& region);

  // Nothing touches the region's memory after this, not even a transfer that was under way.
  void remove(std::uint64_t key);

  Region* find(std::uint64_t key) const;

 private:
  tsl::robin_map<std::uint64_t, std::unique_ptr<Region>, MixingHash> regions_;
};

}  // namespace spindrift::message
