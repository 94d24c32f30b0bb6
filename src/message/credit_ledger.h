#pragma once

#include <cstdint>

#include "base/ring.h"
#include "message/buffer_pool.h"
#include "message/commons.h"

namespace spindrift::message {

// Keeps the data of unexpected messages within its budget, by rationing the credit that first parts cost.
// Credit is topped up only while at most half the budget is stored, and what the peers' allowances add to
// the base takes at most the other half.
class CreditLedger {
 public:
  explicit CreditLedger(Commons& commons) : commons_(commons) {}

  // False when the peer has too little credit for this first part.
  static bool charge(Peer& peer, std::uint64_t first_bytes) {
    const std::uint32_t cost = wire::credit_cost(first_bytes);
    if (cost > unspent_bytes(peer)) return false;
    peer.credit_charged += cost;
    return true;
  }

  // After a charge, once the first part has its place.
  void review(link::PeerId id, const Peer& peer, bool peer_asks) {
    if (peer_asks || unspent_bytes(peer) < allowance_bytes(peer) / 2) [[unlikely]] {
      top_up(id);
    }
  }

  // Room for a first part that no receive wants yet.
  Buffer store(std::size_t bytes);
  void release(Buffer& buffer);

  void on_peer_failed(Peer& peer);

 private:
  static std::uint32_t unspent_bytes(const Peer& peer) { return peer.credit_granted - peer.credit_charged; }
  static std::uint32_t allowance_bytes(const Peer& peer) {
    return wire::kBaseCreditBytes << peer.allowance_doublings;
  }

  std::size_t half_budget_bytes() const { return commons_.config.unexpected_bytes / 2; }
  void top_up(link::PeerId id);
  void resize_allowance(Peer& peer);

  Commons& commons_;
  std::size_t stored_bytes_ = 0;
  std::size_t extra_allowance_bytes_ = 0;  // of all peers, beyond the base
  std::size_t busy_peers_ = 0;
  Ring<link::PeerId> starved_;
};

}  // namespace spindrift::message
