#include "message/region_table.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace spindrift::message {
namespace {

// Copies each byte that is still to be read once, however many reads want it.
void revoke_leases(Region& region) {
  std::vector<Lease*> leases;
  while (Lease* lease = region.leases.pop_front()) leases.push_back(lease);
  std::ranges::sort(leases, {}, [](const Lease* lease) { return lease->still_reads.offset; });
  for (auto first = leases.begin(); first != leases.end();) {
    const std::uint64_t start = (*first)->still_reads.offset;
    std::uint64_t end = start;
    auto last = first;
    for (; last != leases.end() && (*last)->still_reads.offset <= end; ++last)
      end = std::max(end, (*last)->still_reads.offset + (*last)->still_reads.bytes);
    const Lease::Remains copy = std::make_unique_for_overwrite<std::byte[]>(end - start);
    const link::Payload source = region.memory.payload().slice(start, end - start);
    region.stage == nullptr ? source.copy_to(copy.get()) : region.stage->read(source, copy.get());
    for (; first != last; ++first)
      (*first)->revoke({copy, copy.get() + ((*first)->still_reads.offset - start)});
  }
}

}  // namespace

bool RegionTable::add(const RegionSpec& region) {
  if (regions_.contains(region.key)) return false;
  auto added = std::make_unique<Region>();
  added->base_address = region.base_address;
  added->remote_read = region.remote_read;
  added->remote_write = region.remote_write;
  added->memory.assign(region.iovs);
  added->stage = region.stage;
  regions_.emplace(region.key, std::move(added));
  return true;
}

void RegionTable::remove(std::uint64_t key) {
  Region* region = find(key);
  if (region == nullptr) return;
  if (staging::Stage* stage = region->stage)
    stage->uploader().wait_for(stage->uploader().flush(region->memory.payload()));
  revoke_leases(*region);
  regions_.erase(key);
}

Region* RegionTable::find(std::uint64_t key) const {
  const auto entry = regions_.find(key);
  return entry == regions_.end() ? nullptr : entry->second.get();
}

}  // namespace spindrift::message
