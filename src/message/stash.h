#pragma once

#include <array>
#include <cstdint>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "link/carrier.h"
#include "message/commons.h"
#include "message/keyed_queues.h"

namespace spindrift::message {

// Copies of the fragments of numbered records that arrived ahead of their turn.
class Stash {
 public:
  explicit Stash(Commons& commons) : commons_(commons), copies_(commons.config.memory) {}

  // The fragment is at most BufferPool::kMaxBytes long.
  void keep(link::PeerId id, std::uint32_t number, const link::Fragment& fragment);

  // Calls deliver(fragment) for all whose turn has come, or comes meanwhile.
  template <typename Deliver>
  void replay(link::PeerId id, const Peer& peer, Deliver&& deliver) {
    while (peer.stashed_fragments > 0) {
      const std::uint64_t key = peer_key(id, peer.expected_number);
      Copy* copy = by_number_.pop_front(key);
      if (copy == nullptr) return;
      for (; copy != nullptr; copy = by_number_.pop_front(key)) {
        deliver(link::Fragment{.header = {copy->header.data(), copy->header_bytes},
                               .offset = copy->offset,
                               .bytes = copy->payload.size(),
                               .data = copy->payload.data()});
        destroy(*copy);
      }
    }
  }

  void on_peer_failed(link::PeerId id);

 private:
  struct All;

  struct Copy : ListHook<>, ListHook<All> {
    link::PeerId peer;
    std::uint32_t number;
    std::uint64_t offset;
    Buffer payload;
    std::size_t header_bytes;
    std::array<std::byte, link::kMaxHeaderBytes> header;
  };

  void destroy(Copy& copy);

  Commons& commons_;
  Pool<Copy> copies_;
  IntrusiveList<Copy, All> all_;
  KeyedQueues<Copy> by_number_;
};

}  // namespace spindrift::message
