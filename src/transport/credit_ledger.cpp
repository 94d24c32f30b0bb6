#include "transport/credit_ledger.h"

namespace spindrift::transport {

void CreditLedger::renew(Claim& claim, Nanos now) {
  withdraw(claim);
  claim.renewed_at = now;
  by_age_.push_back(claim);
  if (++claims_ >= peak_claims_) {
    peak_claims_ = claims_;
    peak_at_ = now;
  }
}

void CreditLedger::withdraw(Claim& claim) {
  if (!claim.linked()) return;
  claim.unlink();
  --claims_;
}

void CreditLedger::expire(Nanos now) {
  const Nanos too_old = now - config_.competition_memory_ns;
  while (!by_age_.empty() && by_age_.front()->renewed_at < too_old) withdraw(*by_age_.front());
  if (peak_at_ < too_old) {
    peak_claims_ = claims_;
    peak_at_ = now;
  }
}

}  // namespace spindrift::transport
