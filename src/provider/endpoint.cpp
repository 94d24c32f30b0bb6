#include "provider/endpoint.h"

#include "provider/calls.h"
#include "provider/memory_region.h"

namespace spindrift::provider {

Endpoint::Endpoint(Domain& owner, const Hints& hints, std::vector<io::Interface> interfaces, void* context)
    : BasicEndpoint({.fid = make_fid<Endpoint>(FI_CLASS_EP, context),
                     .msg = untagged_calls<Endpoint>(),
                     .rma = &rma_calls,
                     .tagged = &tagged_calls,
                     .atomic = &atomic_calls},
                    owner, hints, std::move(interfaces)) {
  if (hints.wants_device_memory()) owner.allow_device_memory();
}

Result<std::unique_ptr<runtime::Port>> Endpoint::open_port() {
  return runtime::Endpoint::open(engine_, settings_, interfaces_, domain_->regions(), reporter_);
}

BasicEndpoint::Limits Endpoint::limits() const {
  return {kMaxMessageBytes, kMaxMessageBytes, message::kMaxInjectBytes, message::kMaxAtomicBytes};
}

void Endpoint::start(runtime::Port& port) {
  cache_.port = port_ = static_cast<runtime::Endpoint*>(&port);
  messenger_ = &port_->messenger();
  port_->set_address_book(
      [this](const Address& peer) { return addresses_->index_of(peer) != FI_ADDR_NOTAVAIL; });
}

link::PeerId Endpoint::learn_peer(fi_addr_t index) {
  const Address* address = addresses_->find(index);
  if (address == nullptr) return link::kAnyPeer;
  const Result<link::PeerId> peer = port_->add_peer(*address);
  if (!peer) {
    warn_of_unreachable_peer(peer.error());
    return link::kAnyPeer;
  }
  if (index >= cache_.peers.size()) cache_.peers.resize(index + 1, link::kAnyPeer);
  return cache_.peers[index] = *peer;
}

// The inject calls take no descriptor, so only the driver can tell.
bool Endpoint::lies_on_gpu(std::span<const iovec> iovs) {
  const Result<const cuda::Driver*> driver = cuda::Driver::load();
  return driver && std::ranges::any_of(iovs, [&](const iovec& iov) {
           if (iov.iov_len == 0) return false;
           const Result<cuda::Allocation> allocation = cuda::Allocation::at(**driver, iov.iov_base);
           return allocation && allocation->memory_type == cuda::kDeviceMemory && allocation->managed == 0;
         });
}

int Endpoint::find_stage(std::span<const iovec> iovs, void* const* descriptors, staging::Stage*& stage) {
  for (std::size_t index = 0; index < iovs.size(); ++index) {
    const MemoryRegion* region = MemoryRegion::of(descriptors[index]);
    if (region == nullptr || region->stage() == nullptr || iovs[index].iov_len == 0) continue;
    if (!region->holds(iovs[index]))
      return refuse(-FI_EINVAL, "a buffer lies outside its descriptor's region");
    if (stage != nullptr && stage != region->stage())
      return refuse(-FI_EOPNOTSUPP, "one operation's buffers cannot be on two GPUs");
    stage = region->stage();
  }
  return 0;
}

}  // namespace spindrift::provider
