#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/per_peer.h"
#include "link/carrier.h"
#include "message/completion.h"
#include "wire/record.h"

namespace spindrift::message {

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
  bool deferring = false;           // operations wait behind a fence
  bool unflushed_messages = false;  // some were sent since the last flush
  bool lost_loan = false;           // so its failure is about to be reported
  std::uint16_t open_accesses = 0;  // reads, writes and atomics, deferred ones too
  std::uint32_t started_operations = 0;
  std::uint32_t next_number = wire::kFirstRecordNumber;
  std::uint32_t credit_spent = wire::kCreditOrigin;
  std::uint32_t credit_limit = wire::kCreditOrigin + wire::kBaseCreditBytes;

  // Whoever handles the record of this number advances it, when later ones may follow.
  std::uint32_t expected_number = wire::kFirstRecordNumber;

  // The Stash's.
  std::uint32_t stashed_fragments = 0;

  // The Receiver's.
  std::uint32_t arriving_messages = 0;  // whose first part is not complete
  std::uint32_t flush_id = 0;
  bool flush_waits = false;

  // The CreditLedger's.
  bool starved = false;
  bool busy = false;  // it has needed a top-up
  std::uint8_t allowance_doublings = 0;
  std::uint32_t credit_charged = wire::kCreditOrigin;
  std::uint32_t credit_granted = wire::kCreditOrigin + wire::kBaseCreditBytes;

  bool failed() const { return failure != Status::kOk; }
};
static_assert(sizeof(Peer) <= 80);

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
