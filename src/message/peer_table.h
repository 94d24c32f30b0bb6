#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/per_peer.h"
#include "link/carrier.h"
#include "message/completion.h"
#include "wire/record.h"

namespace spindrift::message {

// What we have promised a peer. Only the CreditLedger reads or changes it.
class CreditAccount {
  friend class CreditLedger;

  std::uint32_t unspent_bytes() const { return granted_ - charged_; }

  std::uint32_t charged_ = wire::kCreditOrigin;
  std::uint32_t granted_ = wire::kCreditOrigin + wire::kBaseCreditBytes;
  std::uint32_t allowance_bytes_ = wire::kBaseCreditBytes;  // what a top-up brings the unspent credit to
  std::uint32_t owed_bytes_ = 0;                            // asked for, and not granted yet
  std::uint32_t charged_when_swept_ = 0;
};

// Whose turn it is among a peer's records. Only Order reads or changes it.
class Turns {
  friend class Order;

  std::uint32_t expected_number_ = wire::kFirstRecordNumber;
  std::uint32_t stashed_fragments_ = 0;
  std::uint16_t expected_update_ = 0;
  std::uint16_t parked_updates_ = 0;
};

// All that an idle peer costs this layer.
struct Peer {
  link::Carrier* carrier = nullptr;  // until it is first needed
  Status failure = Status::kOk;
  bool closed = false;  // it failed by closing its endpoint

  bool watched = false;  // its carrier will ask whether we still wait for it
  bool peeked = false;   // in vain, since the carrier last asked
  std::uint32_t directed_receives = 0;
  std::uint32_t partial_arrivals = 0;  // messages, writes and atomics that lack bytes
  std::uint32_t kept_messages = 0;     // that are waiting, claimed or arriving

  // The Initiator's.
  bool deferring = false;           // operations wait for credit or behind a fence
  bool unflushed_messages = false;  // some were sent since the last flush
  bool lost_loan = false;           // so its failure is about to be reported
  bool asked_for_credit = false;    // since credit last came
  std::uint16_t open_accesses = 0;  // reads, writes and atomics, deferred ones too
  std::uint16_t next_update = 0;
  std::uint32_t deferred_fences = 0;
  std::uint32_t started_operations = 0;
  std::uint32_t next_number = wire::kFirstRecordNumber;
  std::uint32_t credit_spent = wire::kCreditOrigin;
  std::uint32_t credit_limit = wire::kCreditOrigin + wire::kBaseCreditBytes;

  // The Receiver's.
  std::uint32_t arriving_messages = 0;  // whose first part is not complete, or that are landing
  std::uint32_t flush_id = 0;
  bool flush_waits = false;

  Turns turns;
  CreditAccount account;

  bool failed() const { return failure != Status::kOk; }
  std::uint32_t credit_bytes() const { return credit_limit - credit_spent; }
};
static_assert(sizeof(Peer) <= 96);

class PeerTable {
 public:
  explicit PeerTable(link::Router& router) : router_(router) {}

  // The reference lasts until a higher id is first used.
  Peer& operator[](link::PeerId id) {
    if (id >= peers_.size()) [[unlikely]] {
      grow_to(peers_, std::size_t{id} + 1);
    }
    return peers_[id];
  }

  std::size_t size() const { return peers_.size(); }

  link::Carrier& carrier(link::PeerId id) {
    Peer& peer = (*this)[id];
    if (peer.carrier == nullptr) [[unlikely]] {
      peer.carrier = &router_.carrier_for(id);
    }
    return *peer.carrier;
  }

  // For a wait that no record has begun.
  void watch(link::PeerId id) {
    if (!std::exchange((*this)[id].watched, true)) carrier(id).watch(id);
  }

  // Sends a record without a payload, unless the peer has failed.
  template <wire::FixedHeader Header>
  void tell(link::PeerId id, const Header& header) {
    if (!(*this)[id].failed()) carrier(id).send(id, wire::bytes_of(header), {});
  }

 private:
  link::Router& router_;
  std::vector<Peer> peers_;
};

}  // namespace spindrift::message
