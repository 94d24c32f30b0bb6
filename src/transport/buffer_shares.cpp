#include "transport/buffer_shares.h"

#include "base/serial.h"

namespace spindrift::transport {

void BufferShares::renew(Claim& claim, Nanos now) {
  withdraw(claim);
  claim.renewed_at = now;
  by_age_.push_back(claim);
  if (++claims_ >= peak_claims_) {
    peak_claims_ = claims_;
    peak_at_ = now;
  }
}

void BufferShares::withdraw(Claim& claim) {
  if (!claim.linked()) return;
  claim.unlink();
  --claims_;
}

// Senders are counted at their recent peak: those that ended a step together will start the next together.
wire::AckHeader BufferShares::advice(Nanos now) {
  expire(now);
  const std::size_t senders = std::max<std::size_t>(peak_claims_, 1);
  const std::size_t direct_kib = config_.direct_buffer_bytes / kKiB / (active_peers_ + 1);
  return {.credit_bytes =
              saturated<std::uint32_t>(config_.receive_buffer_bytes / std::max<std::size_t>(claims_, 1)),
          .clock_ns = static_cast<std::uint32_t>(now),
          .unread_ns = saturated<std::uint32_t>(now - std::min(read_up_to_, now)),
          .senders = saturated<std::uint16_t>(senders),
          .direct_kib =
              config_.direct_buffer_bytes == 0 ? wire::kAllDirect : saturated<std::uint16_t>(direct_kib)};
}

// Drops the claims of peers that fell silent.
void BufferShares::expire(Nanos now) {
  const Nanos too_old = now - config_.competition_memory_ns;
  while (!by_age_.empty() && by_age_.front()->renewed_at < too_old) withdraw(*by_age_.front());
  if (peak_at_ < too_old) {
    peak_claims_ = claims_;
    peak_at_ = now;
  }
}

}  // namespace spindrift::transport
