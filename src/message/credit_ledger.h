#pragma once

#include <cstdint>

#include "base/nanos.h"
#include "base/ring.h"
#include "message/shared_state.h"

namespace spindrift::message {

// Credit is our promise of memory to a sender. The ledger keeps what is held for the application, and what
// has been promised besides, within the budget. It goes further only for an application that is waiting,
// since what that waits for may be behind the rest.
class CreditLedger {
 public:
  explicit CreditLedger(SharedState& shared);

  // False when the peer has too little credit.
  bool charge(Peer& peer, std::uint32_t cost_bytes) {
    if (cost_bytes > peer.account.unspent_bytes()) return false;
    peer.account.charged_ += cost_bytes;
    promised_bytes_ -= cost_bytes;
    return true;
  }

  // After a charge, once the record has its place.
  void review(link::PeerId id, Peer& peer, std::uint32_t cost_bytes, bool peer_was_short) {
    if (peer_was_short || peer.account.unspent_bytes() < peer.account.allowance_bytes_ / 2) [[unlikely]] {
      top_up(id, peer, cost_bytes, peer_was_short);
    }
  }

  bool on_request(link::PeerId id, Peer& peer, const wire::CreditRequest& request);
  bool on_return(Peer& peer, const wire::CreditReturn& returned);

  // Memory that is taken, and given back, by a message that no receive wants yet.
  void hold(std::size_t bytes);
  void release(std::size_t bytes);

  bool senders_wait() const { return !starved_.empty(); }
  // The application has looked for completions, or sleeps until there are some.
  void on_application_poll(Nanos now);

  // Its account is then as good as new.
  void on_peer_failed(link::PeerId id, Peer& peer);

 private:
  std::int64_t room_bytes() const;
  bool has_room() const { return room_bytes() >= least_room_bytes_; }
  void top_up(link::PeerId id, Peer& peer, std::size_t cost_bytes, bool peer_was_short);
  void resize_allowance(CreditAccount& account, std::size_t cost_bytes, bool peer_was_short);
  void sweep_for_idle_peer();
  void set_allowance(CreditAccount& account, std::uint32_t bytes);
  std::int64_t grant(link::PeerId id, Peer& peer, std::int64_t room_bytes);
  void serve_starved();

  SharedState& shared_;
  const std::int64_t limit_bytes_;       // the budget, less what is set aside for base credit
  const std::int64_t least_room_bytes_;  // for a top-up to be worth its record
  std::int64_t held_bytes_ = 0;
  std::int64_t promised_bytes_ = 0;        // the unspent credit of all peers, less their base credit
  std::size_t extra_allowance_bytes_ = 0;  // of all peers, beyond the base
  std::size_t busy_peers_ = 0;             // whose allowance is above the base
  link::PeerId swept_ = 0;
  Ring<link::PeerId> starved_;    // those that are owed credit
  Nanos stalled_since_ = kNever;  // the first poll since the application last freed anything
  std::size_t unread_bytes_ = 0;  // at the last poll
};

}  // namespace spindrift::message
