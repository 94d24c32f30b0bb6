#include "message/order.h"

#include <algorithm>
#include <utility>

namespace spindrift::message {

bool Order::stash_if_early(link::PeerId id, Peer& peer, std::uint32_t number,
                           const link::Fragment& fragment) {
  assert(!is_due(peer, number));
  if (serial_distance(peer.turns.expected_number_, number) < 0) return false;
  Buffer payload = shared_.buffers.acquire(fragment.bytes);
  if (!fragment.copy_to(payload.payload())) {
    shared_.buffers.release(payload);
    return true;  // it comes again
  }
  Copy& copy = copies_.create();
  copy.peer = id;
  copy.number = number;
  copy.offset = fragment.offset;
  copy.header_bytes = fragment.header.size();
  std::copy(fragment.header.begin(), fragment.header.end(), copy.header.begin());
  copy.payload = payload;
  all_.push_back(copy);
  by_number_.push_back(peer_key(id, number), copy);
  ++peer.turns.stashed_fragments_;
  ++shared_.statistics.stashed_fragments;
  return true;
}

void Order::park(link::PeerId id, Turns& turns, std::uint16_t number, const Outcome& outcome) {
  if (expects_update(id, shared_.peers[id], number)) {
    parked_.emplace(peer_key(id, number), outcome);
    ++turns.parked_updates_;
  }
  assert(turns.parked_updates_ < wire::kMaxOpenAccesses);
}

std::optional<Outcome> Order::unpark(link::PeerId id, Turns& turns, std::uint16_t number) {
  const auto entry = parked_.find(peer_key(id, number));
  if (entry == parked_.end()) return std::nullopt;
  const Outcome outcome = entry->second;
  parked_.erase(peer_key(id, number));
  --turns.parked_updates_;
  return outcome;
}

void Order::on_peer_failed(link::PeerId id) {
  Peer& peer = shared_.peers[id];
  for (Copy* next = all_.front(); has_stashed(peer);) {
    Copy& copy = *std::exchange(next, all_.next(*next));
    if (copy.peer != id) continue;
    by_number_.remove(peer_key(id, copy.number), copy);
    destroy(copy);
  }
  while (peer.turns.parked_updates_ > 0) unpark(id, peer.turns, ++peer.turns.expected_update_);
}

void Order::destroy(Copy& copy) {
  Turns& turns = shared_.peers[copy.peer].turns;
  assert(turns.stashed_fragments_ > 0);
  --turns.stashed_fragments_;
  shared_.buffers.release(copy.payload);
  copies_.destroy(copy);
}

}  // namespace spindrift::message
