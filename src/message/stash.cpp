#include "message/stash.h"

#include <algorithm>
#include <utility>

namespace spindrift::message {

void Stash::keep(link::PeerId id, std::uint32_t number, const link::Fragment& fragment) {
  Buffer payload = commons_.buffers.acquire(fragment.bytes);
  if (!fragment.copy_to(payload.payload())) return commons_.buffers.release(payload);
  Copy& copy = copies_.create();
  copy.peer = id;
  copy.number = number;
  copy.offset = fragment.offset;
  copy.header_bytes = fragment.header.size();
  std::copy(fragment.header.begin(), fragment.header.end(), copy.header.begin());
  copy.payload = payload;
  all_.push_back(copy);
  by_number_.push_back(peer_key(id, number), copy);
  ++commons_.peers[id].stashed_fragments;
  ++commons_.statistics.stashed_fragments;
}

void Stash::on_peer_failed(link::PeerId id) {
  for (Copy* next = all_.front(); commons_.peers[id].stashed_fragments > 0;) {
    Copy& copy = *std::exchange(next, all_.next(*next));
    if (copy.peer != id) continue;
    by_number_.remove(peer_key(id, copy.number), copy);
    destroy(copy);
  }
}

void Stash::destroy(Copy& copy) {
  --commons_.peers[copy.peer].stashed_fragments;
  commons_.buffers.release(copy.payload);
  copies_.destroy(copy);
}

}  // namespace spindrift::message
