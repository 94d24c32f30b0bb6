#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <cstdint>
#include <optional>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "base/serial.h"
#include "link/carrier.h"
#include "message/keyed_queues.h"
#include "message/shared_state.h"
#include "wire/record_access.h"

namespace spindrift::message {

// How an access went. The initiator is told, and so is the application if it succeeded.
struct Outcome {
  std::uint32_t operation_id = 0;
  wire::Verdict verdict = wire::Verdict::kDone;
  Completion completion;
};

// Owns the order of each peer's operations. Numbered records are handled in turn, and copies of those that
// come early wait here. Writes land as they come, but are reported in the order of their posting.
class Order {
 public:
  explicit Order(SharedState& shared) : shared_(shared), copies_(shared.config.memory) {}

  static bool is_due(const Peer& peer, std::uint32_t number) { return number == peer.turns.expected_number_; }
  static void end_turn(Peer& peer) { ++peer.turns.expected_number_; }

  // False when the number's turn is over. The fragment is at most BufferPool::kMaxBytes long.
  bool stash_if_early(link::PeerId id, Peer& peer, std::uint32_t number, const link::Fragment& fragment);
  static bool has_stashed(const Peer& peer) { return peer.turns.stashed_fragments_ > 0; }

  // Calls deliver(fragment) for all whose turn has come, or comes meanwhile.
  template <typename Deliver>
  void replay(link::PeerId id, const Peer& peer, Deliver&& deliver) {
    while (has_stashed(peer)) {
      const std::uint64_t key = peer_key(id, peer.turns.expected_number_);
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

  // Whether a write or an atomic may still come with this number.
  bool expects_update(link::PeerId id, const Peer& peer, std::uint16_t number) const {
    return static_cast<std::uint16_t>(number - peer.turns.expected_update_) < wire::kMaxOpenAccesses &&
           (peer.turns.parked_updates_ == 0 || !parked_.contains(peer_key(id, number)));
  }

  // Calls announce(outcome) for this update once all before it have ended, and for those that it held back.
  template <typename Announce>
  void end_update(link::PeerId id, std::uint16_t number, const Outcome& outcome, Announce&& announce) {
    Turns& turns = shared_.peers[id].turns;
    if (number != turns.expected_update_) return park(id, turns, number, outcome);
    announce(outcome);
    for (++turns.expected_update_; turns.parked_updates_ > 0; ++turns.expected_update_) {
      const std::optional<Outcome> next = unpark(id, turns, turns.expected_update_);
      if (!next) return;
      announce(*next);
    }
  }

  static bool holds_back(const Peer& peer) { return has_stashed(peer) || peer.turns.parked_updates_ > 0; }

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
  void park(link::PeerId id, Turns& turns, std::uint16_t number, const Outcome& outcome);
  std::optional<Outcome> unpark(link::PeerId id, Turns& turns, std::uint16_t number);

  SharedState& shared_;
  Pool<Copy> copies_;
  IntrusiveList<Copy, All> all_;
  KeyedQueues<Copy> by_number_;
  tsl::robin_map<std::uint64_t, Outcome, MixingHash> parked_;  // by peer and number
};

}  // namespace spindrift::message
