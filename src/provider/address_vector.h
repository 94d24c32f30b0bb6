#pragma once

#include <rdma/fi_domain.h>

#include <functional>
#include <queue>
#include <vector>

#include "base/address.h"
#include "base/intrusive_list.h"
#include "base/per_peer.h"
#include "link/peer_directory.h"
#include "provider/domain.h"
#include "runtime/endpoint.h"

namespace spindrift::provider {

// An endpoint's peers by fi_addr_t. It learns each at first use, and its address vector makes it forget.
struct PeerCache : ListHook<> {
  runtime::Endpoint* port = nullptr;  // once it is enabled
  std::vector<link::PeerId> peers;    // kAnyPeer: not learnt
};

// Both types are a table: an fi_addr_t is the lowest index that was free.
class AddressVector : public fid_av, public Resource {
 public:
  using Handle = fid_av;

  static int open(Domain& owner, fi_av_attr* attributes, fid_av** opened, void* context);
  AddressVector(Domain& owner, void* context);

  const Domain& domain() const { return *domain_; }

  // These need the lock held.
  void attach(PeerCache& cache) { caches_.push_back(cache); }
  const Address* find(fi_addr_t index) const;
  fi_addr_t index_of(const Address& address) const;  // or FI_ADDR_NOTAVAIL

 private:
  struct Slot {
    Address address;
    std::uint32_t insertions = 0;  // an address that is inserted again keeps its index; zero: free
  };

  int insert(const void* addresses, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
             void* context);
  int remove(fi_addr_t* indices, std::size_t count, std::uint64_t flags);
  int look_up(fi_addr_t index, void* address, std::size_t* size);
  const char* print(const void* address, char* buffer, std::size_t* size);
  fi_addr_t store(const Address& address);

  Use<Domain> domain_;
  std::vector<Slot> slots_;
  std::priority_queue<fi_addr_t, std::vector<fi_addr_t>, std::greater<>> free_indices_;
  RandomIdMap<std::uint32_t> by_incarnation_;
  IntrusiveList<PeerCache> caches_;
};

}  // namespace spindrift::provider
