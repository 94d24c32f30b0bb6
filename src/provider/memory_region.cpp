#include "provider/memory_region.h"

#include <mutex>

#include "link/payload.h"

namespace spindrift::provider {

int MemoryRegion::open(Domain& owner, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** opened) {
  if (attributes == nullptr) return -FI_EINVAL;
  if ((flags & ~FI_RMA_EVENT) != 0) return refuse(-FI_EBADFLAGS, "fi_mr_reg: unsupported flags");
  if (attributes->iov_count > link::kMaxIovs) return refuse(-FI_EINVAL, "fi_mr_reg: over mr_iov_limit");
  if (attributes->offset != 0) return refuse(-FI_EINVAL, "fi_mr_reg: the offset is reserved, and must be 0");
  // Older callers' attributes end before this field.
  if (FI_VERSION_GE(owner.api_version(), FI_VERSION(1, 10)) && attributes->iface != FI_HMEM_SYSTEM)
    return refuse(-FI_ENOSYS, "fi_mr_regattr: only host memory (FI_HMEM_SYSTEM) can be registered");
  if (!owner.chooses_keys() && attributes->requested_key == FI_KEY_NOTAVAIL) return -FI_EKEYREJECTED;
  auto region = std::make_unique<MemoryRegion>(owner, attributes->context);
  if (!region->publish(*attributes)) return refuse(-FI_ENOKEY, "fi_mr_reg: the key is in use");
  return hand_out(std::move(region), opened);
}

int MemoryRegion::open_vector(Domain& owner, const iovec* iovs, std::size_t count, std::uint64_t access,
                              std::uint64_t offset, std::uint64_t wanted_key, std::uint64_t flags,
                              fid_mr** opened, void* context) {
  const fi_mr_attr attributes{.mr_iov = iovs,
                              .iov_count = count,
                              .access = access,
                              .offset = offset,
                              .requested_key = wanted_key,
                              .context = context};
  return open(owner, &attributes, flags, opened);
}

int MemoryRegion::open_buffer(Domain& owner, const void* buffer, std::size_t size, std::uint64_t access,
                              std::uint64_t offset, std::uint64_t wanted_key, std::uint64_t flags,
                              fid_mr** opened, void* context) {
  const iovec iov{const_cast<void*>(buffer), size};
  return open_vector(owner, &iov, 1, access, offset, wanted_key, flags, opened, context);
}

MemoryRegion::MemoryRegion(Domain& owner, void* context)
    : fid_mr{.fid = make_fid<MemoryRegion>(FI_CLASS_MR, context), .mem_desc = this, .key = FI_KEY_NOTAVAIL},
      domain_(owner) {}

MemoryRegion::~MemoryRegion() {
  if (key == FI_KEY_NOTAVAIL) return;
  const std::lock_guard lock(domain_->engine());
  domain_->regions().remove(key);
  domain_->region_counters().erase(key);
}

bool MemoryRegion::publish(const fi_mr_attr& attributes) {
  const bool by_address = domain_->uses_virtual_addresses() && attributes.iov_count > 0;
  const std::lock_guard lock(domain_->engine());
  const message::RegionSpec spec{
      .key = domain_->chooses_keys() ? domain_->fresh_key() : attributes.requested_key,
      .iovs = {attributes.mr_iov, attributes.iov_count},
      .base_address = by_address ? reinterpret_cast<std::uintptr_t>(attributes.mr_iov[0].iov_base) : 0,
      .remote_read = (attributes.access & FI_REMOTE_READ) != 0,
      .remote_write = (attributes.access & FI_REMOTE_WRITE) != 0};
  if (!domain_->regions().add(spec)) return false;
  key = spec.key;
  return true;
}

int MemoryRegion::bind(struct fid& other, std::uint64_t flags) {
  if (other.fclass == FI_CLASS_EP) return 0;  // every endpoint of the domain serves it already
  if (other.fclass != FI_CLASS_CNTR) return -FI_EINVAL;
  if (flags != FI_REMOTE_WRITE) return refuse(-FI_EBADFLAGS, "fi_mr_bind: only FI_REMOTE_WRITE is counted");
  auto& counter = object_of<Counter>(&other);
  if (&counter.domain() != domain_.get()) return -FI_EDOMAIN;
  const std::lock_guard lock(domain_->engine());
  if (counter_) return refuse(-FI_EINVAL, "fi_mr_bind: the region has a counter already");
  domain_->region_counters()[key] = &counter;
  counter_.bind(counter);
  return 0;
}

// A region is enabled from the start, and follows the process's mappings.
int MemoryRegion::control(int command, void* /*argument*/) {
  return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

}  // namespace spindrift::provider
