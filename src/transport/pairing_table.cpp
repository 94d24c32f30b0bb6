#include "transport/pairing_table.h"

namespace spindrift::transport {
namespace {

std::uint32_t first_sequence_of(std::uint64_t pairing) { return static_cast<std::uint32_t>(pairing); }

}  // namespace

PairingTable::PairingTable(SenderResources& resources, link::PeerDirectory& directory)
    : resources_(resources),
      directory_(directory),
      own_(directory.address(link::kSelf)),
      hosts_(resources.config, own_) {}

std::uint16_t PairingTable::protection_with(const Address& address) const {
  if (resources_.config.keyring != nullptr) return wire::kSealed;
  return own_.wants_checksums || address.wants_checksums ? wire::kChecksummed : 0;
}

Peer PairingTable::describe(const Address& address) {
  const Config& config = resources_.config;
  Peer peer{.protection = protection_with(address),
            .incarnation = address.incarnation,
            .our_pairing = resources_.random.next() | std::uint64_t{1} << 63,
            .next_nonce = config.first_nonce};

  if (config.first_sequence) peer.our_pairing = peer.our_pairing >> 32 << 32 | *config.first_sequence;
  peer.send_position.next_sequence = first_sequence_of(peer.our_pairing);
  peer.send_position.credit_bytes = static_cast<std::uint32_t>(config.initial_window_bytes);
  return peer;
}

Peer& PairingTable::add(link::PeerId id) {
  if (id >= peers_.size()) grow_to(peers_, id + 1);
  peers_[id] = std::make_unique<Peer>(describe(directory_.address(id)));
  peers_[id]->id = id;
  peers_[id]->host = &hosts_.acquire(directory_.address(id));
  ++resources_.counters.peers;
  return *peers_[id];
}

PairingTable::Admission PairingTable::admit(const wire::Header& header, const wire::Hello& hello,
                                            const Address& address) {
  const std::uint64_t pairing = header.pairing;
  if (pairing == 0 || address.incarnation == own_.incarnation ||
      address.locators.type() != own_.locators.type() || address.key_fingerprint != own_.key_fingerprint ||
      tombstones_.contains(pairing)) {
    return {};
  }
  Peer* known = find(directory_.find(address));
  const bool answers_us = known != nullptr && hello.your_pairing == known->our_pairing;
  const bool answers_goodbye = answers_us && header.has(wire::kReset);
  if ((known != nullptr && (known->its_pairing != 0 || known->failed || (closing_ && !answers_goodbye))) ||
      (hello.your_pairing != 0 && !answers_us)) {
    return {};
  }
  if (header.has(wire::kChallenge)) {
    if (answers_us) known->its_forgotten = std::max(known->its_forgotten, hello.forgotten);
    return {};
  }
  const auto evicted = static_cast<std::uint32_t>(forgotten_ - evictable_.size());
  if (!answers_us && hello.forgotten < evicted) return {.challenge = true};

  Peer& peer = contact(directory_.intern(address));
  peer.its_pairing = pairing;
  by_pairing_.emplace(pairing, &peer);
  peer.receive_position.next_expected = first_sequence_of(pairing);
  if (peer.active != nullptr) peer.active->arrivals.start_at(peer.receive_position);
  return {.peer = &peer};
}

void PairingTable::forget(link::PeerId id) {
  if (find(id) == nullptr) return;
  const std::unique_ptr<Peer> peer = std::move(peers_[id]);
  hosts_.release(directory_.address(id));
  if (peer->its_pairing == 0) return;
  by_pairing_.erase(peer->its_pairing);
  tombstones_.insert(peer->its_pairing);
  // One that may never have heard from us would answer a challenge, and send again what we have delivered.
  if (!peer->knows_us) return;
  evictable_.push_back(peer->its_pairing);
  ++forgotten_;
  if (evictable_.size() > resources_.config.tombstones) tombstones_.erase(evictable_.pop_front());
}

}  // namespace spindrift::transport
