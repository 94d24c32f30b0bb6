#include "provider/address_vector.h"

#include <fmt/format.h>

#include <mutex>
#include <span>

#include "provider/address_bytes.h"

namespace spindrift::provider {
namespace {

Result<Address> decode_peer(const void* bytes, Domain& domain) {
  Result<Address> address = decode_address(bytes, wire::kAddressBytes);
  if (!address) return address;
  if (address->incarnation == 0) {
    // An application may reach itself through its fi_info's src_addr.
    for (const runtime::Port* port : domain.ports()) {
      if (port->address().locators[0] == address->locators[0]) return port->address();
    }
    return fail(fmt::format("{} is only a host and port; pass the address that the peer's fi_getname gives",
                            to_string(address->locators[0])));
  }
  const std::uint16_t own_key = domain.settings().key_fingerprint();
  if (address->key_fingerprint == own_key) return address;
  const char* difference = own_key == 0 ? "uses a key, and this process has none"
                           : address->key_fingerprint == 0
                               ? "has no key, and this process never sends clear text"
                               : "uses a different key";
  return fail(fmt::format("the peer at {} {}; FI_SPINDRIFT_KEY_FILE must hold the same key on every host",
                          to_string(address->locators[0]), difference));
}

}  // namespace

int AddressVector::open(Domain& owner, fi_av_attr* attributes, fid_av** opened, void* context) {
  if (attributes == nullptr || attributes->type > FI_AV_TABLE) return -FI_EINVAL;
  if (attributes->name != nullptr) return refuse(-FI_ENOSYS, "fi_av_open: address vectors cannot be shared");
  if ((attributes->flags & ~FI_SYMMETRIC) != 0) return refuse(-FI_ENOSYS, "fi_av_open: unsupported flags");
  if (attributes->type == FI_AV_UNSPEC) attributes->type = FI_AV_TABLE;
  return hand_out(std::make_unique<AddressVector>(owner, context), opened);
}

AddressVector::AddressVector(Domain& owner, void* context)
    : fid_av{.fid = make_fid<AddressVector>(FI_CLASS_AV, context)}, domain_(owner) {
  // A host and port do not make an address, so there is no insertion by name.
  static fi_ops_av calls = {.size = sizeof(fi_ops_av),
                            .insert = entry<&AddressVector::insert>,
                            .insertsvc = unsupported,
                            .insertsym = unsupported,
                            .remove = entry<&AddressVector::remove>,
                            .lookup = entry<&AddressVector::look_up>,
                            .straddr = entry<&AddressVector::print>,
                            .av_set = unsupported};
  ops = &calls;
}

const Address* AddressVector::find(fi_addr_t index) const {
  return index < slots_.size() && slots_[index].insertions > 0 ? &slots_[index].address : nullptr;
}

fi_addr_t AddressVector::index_of(const Address& address) const {
  const auto known = by_incarnation_.find(address.incarnation);
  return known == by_incarnation_.end() ? FI_ADDR_NOTAVAIL : known->second;
}

fi_addr_t AddressVector::store(const Address& address) {
  fi_addr_t index = index_of(address);
  if (index == FI_ADDR_NOTAVAIL) {
    if (free_indices_.empty()) {
      index = slots_.size();
      grow_to(slots_, index + 1);
    } else {
      index = free_indices_.top();
      free_indices_.pop();
    }
    slots_[index].address = address;
    by_incarnation_[address.incarnation] = static_cast<std::uint32_t>(index);
  }
  ++slots_[index].insertions;
  return index;
}

int AddressVector::insert(const void* addresses, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
                          void* context) {
  if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0)
    return refuse(-FI_EBADFLAGS, "fi_av_insert: unsupported flags");
  int* errors = (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(context) : nullptr;
  if (count > 0 && addresses == nullptr) return -FI_EINVAL;

  const std::lock_guard lock(domain_->engine());
  std::size_t inserted = 0;
  for (std::size_t position = 0; position < count; ++position) {
    const auto address =
        decode_peer(static_cast<const std::byte*>(addresses) + position * wire::kAddressBytes, *domain_);
    const fi_addr_t index = address ? store(*address) : FI_ADDR_NOTAVAIL;
    if (indices != nullptr) indices[position] = index;
    if (errors != nullptr) errors[position] = address ? 0 : FI_EINVAL;
    if (address) {
      ++inserted;
    } else if (inserted == position) {
      // The caller gets only a count, so the first cause goes to the user.
      runtime::warn(
          fmt::format("fi_av_insert: address {} of {}: {}", position + 1, count, address.error().message));
    }
  }
  return static_cast<int>(inserted);
}

int AddressVector::remove(fi_addr_t* indices, std::size_t count, std::uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(domain_->engine());
  int result = 0;
  for (const fi_addr_t index : std::span(indices, count)) {
    if (find(index) == nullptr) {
      result = -FI_EINVAL;
    } else if (--slots_[index].insertions == 0) {
      by_incarnation_.erase(slots_[index].address.incarnation);
      for (PeerCache* cache = caches_.front(); cache != nullptr; cache = caches_.next(*cache)) {
        if (index < cache->peers.size()) cache->peers[index] = link::kAnyPeer;
        if (cache->port != nullptr) cache->port->remove_peer(slots_[index].address);
      }
      free_indices_.push(index);
    }
  }
  return result;
}

int AddressVector::look_up(fi_addr_t index, void* address, std::size_t* size) {
  const std::lock_guard lock(domain_->engine());
  const Address* found = find(index);
  if (found == nullptr || size == nullptr) return -FI_EINVAL;
  give_address(*found, address, *size);
  return 0;
}

// Without the incarnation, which must stay out of logs.
const char* AddressVector::print(const void* address, char* buffer, std::size_t* size) {
  const Result<Address> decoded = decode_address(address, wire::kAddressBytes);
  const std::string text =
      decoded ? "spindrift://" + to_string(decoded->locators[0]) : decoded.error().message;
  give_text(text.c_str(), buffer, *size);
  *size = text.size() + 1;
  return buffer;
}

}  // namespace spindrift::provider
