#include "nccl/domain.h"

#include <mutex>

#include "nccl/libfabric.h"

namespace spindrift::nccl {

Region::Region(std::shared_ptr<Domain> domain, ByteSpan bytes) : domain_(std::move(domain)), bytes_(bytes) {
  const bool written = domain_->setup().protocol == Protocol::kRdma || domain_->setup().follows_listener;
  const std::uint64_t access = FI_SEND | FI_RECV | (written ? FI_WRITE | FI_REMOTE_WRITE : 0);
  registrations_.reserve(domain_->rails_.size());
  if (!domain_->has_mode(FI_MR_PROV_KEY)) own_key_ = domain_->take_key();
  for (std::size_t rail = 0; rail < domain_->rails_.size(); ++rail) {
    fid_mr* opened = nullptr;
    const int result = fi_mr_reg(domain_->rail(rail), bytes.data(), bytes.size(), access, 0,
                                 own_key_.value_or(0), 0, &opened, nullptr);
    if (result != 0) release();
    check_call(result, "fi_mr_reg");
    registrations_.emplace_back(opened);
  }
}

Region::~Region() { release(); }

void Region::release() {
  registrations_.clear();
  if (own_key_) domain_->return_key(*own_key_);
}

bool Region::covers(const Domain& domain, ByteView bytes) const {
  return &domain == domain_.get() && bytes.data() >= bytes_.data() &&
         bytes.data() + bytes.size() <= bytes_.data() + bytes_.size();
}

ReceiveOffer::Target Region::target(std::size_t rail, const std::byte* at) const {
  const std::byte* origin = domain_->has_mode(FI_MR_VIRT_ADDR) ? nullptr : bytes_.data();
  return {reinterpret_cast<std::uintptr_t>(at) - reinterpret_cast<std::uintptr_t>(origin),
          fi_mr_key(registrations_[rail].get())};
}

Domain::Domain(std::shared_ptr<const Setup> setup, Device device)
    : setup_(std::move(setup)),
      device_(std::move(device)),
      rails_(device_.rails.size() + device_.lanes),
      cache_mutex_(setup_->settings.checked_mutexes) {
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    fid_fabric* fabric = nullptr;
    check_call(libfabric().fabric(device_.info_of(index)->fabric_attr, &fabric, nullptr), "fi_fabric");
    rails_[index].fabric.reset(fabric);
    fid_domain* domain = nullptr;
    check_call(fi_domain(fabric, device_.info_of(index), &domain, nullptr), "fi_domain");
    rails_[index].domain.reset(domain);
  }
}

Domain::~Domain() {
  inform(fmt::format("closed a domain of {}: registrations={} cache_hits={}", device_.name, registrations_,
                     cache_hits_));
}

Registration Domain::register_memory(ByteSpan bytes) {
  if (bytes.empty()) return {};
  const std::lock_guard lock(cache_mutex_);
  // The nearest live region that starts at or before these bytes.
  for (auto after = cache_.upper_bound(bytes.data()); after != cache_.begin();) {
    auto region = std::prev(after)->second.lock();
    if (!region) {
      cache_.erase(std::prev(after));
      continue;
    }
    if (!region->covers(*this, bytes)) break;
    ++cache_hits_;
    return {std::move(region), bytes.size()};
  }

  auto region = std::make_shared<const Region>(shared_from_this(), bytes);
  ++registrations_;
  if (setup_->settings.no_registration_cache) return {std::move(region), bytes.size()};
  if (cache_.size() >= sweep_at_entries_) {
    std::erase_if(cache_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_entries_ = 2 * cache_.size() + 64;
  }
  cache_[bytes.data()] = region;
  return {std::move(region), bytes.size()};
}

// In rotation, so that a late write does not find its key in use again.
std::uint64_t Domain::take_key() {
  const std::int64_t key_bytes = setup_->settings.key_bytes;
  const std::uint64_t mask = ~0ULL >> (64 - 8 * key_bytes);
  const std::lock_guard lock(key_mutex_);
  if (keys_.size() > mask) {
    throw PluginError(abi::Status::kSystemError,
                      "all {} registration keys are in use: raise OFI_NCCL_MR_KEY_SIZE from {}", keys_.size(),
                      key_bytes);
  }
  for (;;) {
    const std::uint64_t key = next_key_++ & mask;
    if (key != FI_KEY_NOTAVAIL && keys_.insert(key).second) return key;
  }
}

void Domain::return_key(std::uint64_t key) {
  const std::lock_guard lock(key_mutex_);
  keys_.erase(key);
}

}  // namespace spindrift::nccl
