#pragma once

#include <cstdint>
#include <vector>

#include "base/address.h"
#include "base/per_peer.h"

namespace spindrift::link {

// A dense number for an endpoint, shared by every layer of the local one.
using PeerId = std::uint32_t;

inline constexpr PeerId kSelf = 0;
inline constexpr PeerId kAnyPeer = UINT32_MAX;

// Every address that the application has named or that has written to us.
class PeerDirectory {
 public:
  explicit PeerDirectory(const Address& own);

  // The same id for the same incarnation, whoever names it first.
  PeerId intern(const Address& address);
  // kAnyPeer when it is unknown.
  PeerId find(const Address& address) const { return find_incarnation(address.incarnation); }
  PeerId find_incarnation(std::uint64_t incarnation) const;
  // Once every layer has forgotten the peer. Its id will name another.
  void release(PeerId peer);

  // The reference lasts until the next intern().
  const Address& address(PeerId peer) const { return addresses_[peer]; }
  // One more than the highest id so far.
  std::size_t size() const { return addresses_.size(); }

 private:
  std::vector<Address> addresses_;
  std::vector<PeerId> free_ids_;
  RandomIdMap<PeerId> by_incarnation_;
};

}  // namespace spindrift::link
