#include "provider/memory_region.h"

#include <mutex>

#include "link/payload.h"
#include "provider/attributes.h"

namespace spindrift::provider {
namespace {

constexpr std::uint64_t kDmabufFlag = 1ULL << 40;  // which came after the headers that we build with

}  // namespace

int MemoryRegion::open(Domain& owner, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** opened) {
  if (attributes == nullptr) return -FI_EINVAL;
  if ((flags & kDmabufFlag) != 0)
    return refuse(-FI_EOPNOTSUPP, "fi_mr_regattr: FI_MR_DMABUF is not supported");
  if ((flags & ~(FI_RMA_EVENT | FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC)) != 0)
    return refuse(-FI_EBADFLAGS, "fi_mr_reg: unsupported flags");
  if (attributes->iov_count > link::kMaxIovs) return refuse(-FI_EINVAL, "fi_mr_reg: over mr_iov_limit");
  if (attributes->offset != 0) return refuse(-FI_EINVAL, "fi_mr_reg: the offset is reserved, and must be 0");
  if (!owner.chooses_keys() && attributes->requested_key == FI_KEY_NOTAVAIL) return -FI_EKEYREJECTED;
  auto region = std::make_unique<MemoryRegion>(owner, attributes->context);
  // Older callers' attributes end before this field.
  if (knows_device_memory(owner.api_version()) && attributes->iface != FI_HMEM_SYSTEM) {
    if (const int error = region->prepare_device_memory(*attributes); error != 0) return error;
  }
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
    : fid_mr{.fid = make_fid<MemoryRegion>(FI_CLASS_MR, context),
             .mem_desc = &descriptor_,
             .key = FI_KEY_NOTAVAIL},
      domain_(owner) {}

MemoryRegion::~MemoryRegion() {
  if (!published_) return;
  const std::lock_guard lock(domain_->engine());
  domain_->regions().remove(key);
  domain_->region_counters().erase(key);
}

int MemoryRegion::prepare_device_memory(const fi_mr_attr& attributes) {
  if (attributes.iface != FI_HMEM_CUDA)
    return refuse(-FI_ENOSYS, "fi_mr_regattr: only FI_HMEM_SYSTEM and FI_HMEM_CUDA can be registered");
  if (!domain_->allows_device_memory()) return refuse(-FI_ENOSYS, "fi_mr_regattr: FI_HMEM was not asked for");
  const Result<const cuda::Driver*> driver = cuda::Driver::load();
  if (!driver) return refuse(-FI_ENOSYS, "fi_mr_regattr: " + driver.error().message);
  device_iovs_.assign(attributes.mr_iov, attributes.mr_iov + attributes.iov_count);
  const std::lock_guard lock(domain_->engine());
  const Result<staging::Stage*> stage = domain_->cuda_stages().prepare(**driver, device_iovs_);
  if (!stage) {
    runtime::warn("fi_mr_regattr: " + stage.error().message);
    return -FI_EINVAL;
  }
  stage_ = *stage;
  return 0;
}

bool MemoryRegion::holds(const iovec& buffer) const {
  return std::ranges::any_of(device_iovs_, [&](const iovec& piece) {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(buffer.iov_base) - reinterpret_cast<std::uintptr_t>(piece.iov_base);
    return offset <= piece.iov_len && buffer.iov_len <= piece.iov_len - offset;
  });
}

bool MemoryRegion::publish(const fi_mr_attr& attributes) {
  const bool by_address = domain_->uses_virtual_addresses() && attributes.iov_count > 0;
  const std::lock_guard lock(domain_->engine());
  const message::RegionSpec spec{
      .key = domain_->chooses_keys() ? domain_->fresh_key() : attributes.requested_key,
      .iovs = {attributes.mr_iov, attributes.iov_count},
      .base_address = by_address ? reinterpret_cast<std::uintptr_t>(attributes.mr_iov[0].iov_base) : 0,
      .remote_read = (attributes.access & FI_REMOTE_READ) != 0,
      .remote_write = (attributes.access & FI_REMOTE_WRITE) != 0,
      .stage = stage_};
  key = spec.key;
  // A region for local use takes up no key: Open MPI asks for key 0 for every GPU buffer.
  if (!spec.remote_read && !spec.remote_write) return true;
  return published_ = domain_->regions().add(spec);
}

int MemoryRegion::bind(struct fid& other, std::uint64_t flags) {
  if (other.fclass == FI_CLASS_EP) return 0;  // every endpoint of the domain serves it already
  if (other.fclass != FI_CLASS_CNTR) return -FI_EINVAL;
  if (flags != FI_REMOTE_WRITE) return refuse(-FI_EBADFLAGS, "fi_mr_bind: only FI_REMOTE_WRITE is counted");
  auto& counter = object_of<Counter>(&other);
  if (&counter.domain() != domain_.get()) return -FI_EDOMAIN;
  const std::lock_guard lock(domain_->engine());
  if (counter_) return refuse(-FI_EINVAL, "fi_mr_bind: the region has a counter already");
  if (published_) domain_->region_counters()[key] = &counter;
  counter_.bind(counter);
  return 0;
}

// A region is enabled from the start, and follows the process's mappings.
int MemoryRegion::control(int command, void* /*argument*/) {
  return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

}  // namespace spindrift::provider
