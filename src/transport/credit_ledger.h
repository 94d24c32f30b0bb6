#pragma once

#include <algorithm>
#include <cstdint>

#include "base/intrusive_list.h"
#include "transport/config.h"

namespace spindrift::transport {

// Shares the receive buffer among the peers that have more to send than they may.
class CreditLedger {
 public:
  // One for each peer.
  struct Claim : ListHook<> {
    Nanos renewed_at = 0;
  };

  explicit CreditLedger(const Config& config) : config_(config) {}

  void renew(Claim& claim, Nanos now);
  void withdraw(Claim& claim);

  // Drops the claims of peers that fell silent.
  void expire(Nanos now);

  std::size_t credit_bytes() const {
    return config_.receive_buffer_bytes / std::max<std::size_t>(claims_, 1);
  }
  // The recent peak: those that ended one step of a job together will start the next together.
  std::size_t senders() const { return std::max<std::size_t>(peak_claims_, 1); }

 private:
  const Config& config_;
  IntrusiveList<Claim> by_age_;
  std::size_t claims_ = 0;
  std::size_t peak_claims_ = 0;
  Nanos peak_at_ = 0;
};

}  // namespace spindrift::transport
