#pragma once

#include <algorithm>
#include <cstdint>

#include "base/intrusive_list.h"
#include "transport/config.h"
#include "wire/packet.h"

namespace spindrift::transport {

// Shares the receive buffer among the peers that have more to send than they may.
class BufferShares {
 public:
  // One for each peer.
  struct Claim : ListHook<> {
    Nanos renewed_at = 0;
  };

  explicit BufferShares(const Config& config) : config_(config) {}

  void renew(Claim& claim, Nanos now);
  void withdraw(Claim& claim);

  // All that arrived before then has been read.
  void note_read_up_to(Nanos at) { read_up_to_ = at; }
  void note_active_peers(std::size_t peers) { active_peers_ = peers; }

  // What every ACK says of this endpoint.
  wire::AckHeader advice(Nanos now);

 private:
  void expire(Nanos now);

  const Config& config_;
  Nanos read_up_to_ = kNever;  // for an owner that reads packets in the order of their arrival
  std::size_t active_peers_ = 0;
  IntrusiveList<Claim> by_age_;
  std::size_t claims_ = 0;
  std::size_t peak_claims_ = 0;
  Nanos peak_at_ = 0;
};

}  // namespace spindrift::transport
