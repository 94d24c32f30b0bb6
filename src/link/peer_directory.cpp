#include "link/peer_directory.h"

namespace spindrift::link {

PeerDirectory::PeerDirectory(const Address& own) { intern(own); }

PeerId PeerDirectory::intern(const Address& address) {
  if (const PeerId known = find(address); known != kAnyPeer) return known;
  if (free_ids_.empty()) {
    free_ids_.push_back(static_cast<PeerId>(size()));
    grow_to(addresses_, size() + 1);
  }
  const PeerId peer = free_ids_.back();
  free_ids_.pop_back();
  addresses_[peer] = address;
  by_incarnation_.emplace(address.incarnation, peer);
  return peer;
}

PeerId PeerDirectory::find_incarnation(std::uint64_t incarnation) const {
  const auto known = by_incarnation_.find(incarnation);
  return known == by_incarnation_.end() ? kAnyPeer : known->second;
}

void PeerDirectory::release(PeerId peer) {
  by_incarnation_.erase(addresses_[peer].incarnation);
  free_ids_.push_back(peer);
}

}  // namespace spindrift::link
