#pragma once

#include <tsl/robin_set.h>

#include <memory>
#include <vector>

#include "base/per_peer.h"
#include "base/ring.h"
#include "transport/peer.h"

namespace spindrift::transport {

// Who is who: pairs us with peers, and makes sure that a replay from a forgotten one never looks new.
//
// A forgotten pairing leaves a tombstone. Once tombstones are being evicted, a first hello must quote how
// many pairings we had forgotten when it was written, which its sender learns from a challenge. If its own
// tombstone could have been evicted since, that count is too low.
class PairingTable {
 public:
  struct Admission {
    Peer* peer = nullptr;
    bool challenge = false;  // else, without a peer, it is a stray
  };

  PairingTable(SenderResources& resources, link::PeerDirectory& directory);

  const Address& own() const { return own_; }
  // The flag for the trailer that packets between us carry.
  std::uint16_t protection_with(const Address& address) const;

  // Null until first contact.
  Peer* find(link::PeerId id) const { return id < peers_.size() ? peers_[id].get() : nullptr; }
  Peer& contact(link::PeerId id) {
    Peer* known = find(id);
    return known != nullptr ? *known : add(id);
  }
  Peer* paired_as(std::uint64_t pairing) const {
    const auto found = by_pairing_.find(pairing);
    return found == by_pairing_.end() ? nullptr : found->second;
  }
  link::PeerId id_limit() const { return static_cast<link::PeerId>(peers_.size()); }

  // For the hello of an unknown pairing, from `address`.
  Admission admit(const wire::Header& header, const wire::Hello& hello, const Address& address);
  // What we would know of it, under a pairing id that is used once.
  Peer describe(const Address& address);
  std::uint32_t forgotten() const { return forgotten_; }

  // Whoever hears our goodbye may forget us, tombstone and all, so we must not pair with it afresh.
  void note_closing() { closing_ = true; }

  // It must not be active.
  void forget(link::PeerId id);

 private:
  [[gnu::cold, gnu::noinline]] Peer& add(link::PeerId id);

  SenderResources& resources_;
  link::PeerDirectory& directory_;
  Address own_;
  HostTable hosts_;
  std::vector<std::unique_ptr<Peer>> peers_;
  RandomIdMap<Peer*> by_pairing_;
  tsl::robin_set<std::uint64_t> tombstones_;
  Ring<std::uint64_t> evictable_;  // oldest first
  std::uint32_t forgotten_ = 0;    // all that were ever evictable
  bool closing_ = false;
};

}  // namespace spindrift::transport
