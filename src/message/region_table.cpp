#include "message/region_table.h"

#include <utility>

namespace spindrift::message {

bool RegionTable::add(const RegionSpec& region) {
  if (regions_.contains(region.key)) return false;
  auto added = std::make_unique<Region>();
  added->base_address = region.base_address;
  added->remote_read = region.remote_read;
  added->remote_write = region.remote_write;
  added->memory.assign(region.iovs);
  regions_.emplace(region.key, std::move(added));
  return true;
}

void RegionTable::remove(std::uint64_t key) {
  Region* region = find(key);
  if (region == nullptr) return;
  while (Lease* lease = region->leases.pop_front()) lease->revoke();
  regions_.erase(key);
}

Region* RegionTable::find(std::uint64_t key) const {
  const auto entry = regions_.find(key);
  return entry == regions_.end() ? nullptr : entry->second.get();
}

}  // namespace spindrift::message
