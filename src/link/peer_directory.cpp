#include "link/peer_directory.h"

namespace spindrift::link {

PeerDirectory::PeerDirectory(const Address& own) { intern(own); }

PeerId PeerDirectory::intern(const Address& address) {
  const auto [entry, added] = by_incarnation_.try_emplace(address.incarnation, static_cast<PeerId>(size()));
  if (added) addresses_.push_back(address);
  return entry->second;
}

}  // namespace spindrift::link
