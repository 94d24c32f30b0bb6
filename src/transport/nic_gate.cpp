#include "transport/nic_gate.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

// A batch is sized to leave in a time between these, which is longer than a NIC puts off its interrupts.
constexpr Nanos kShortBatchNs = 500 * kMicrosecond;
constexpr Nanos kLongBatchNs = 2 * kMillisecond;
constexpr std::size_t kLeastBatchBytes = 8 * kKiB;
constexpr std::size_t kMostBatchBytes = 16 * kMiB;
constexpr Nanos kLeastRetryNs = 10 * kMicrosecond;

}  // namespace

bool NicGate::has_refused_lately(Nanos now) const {
  return retry_at_ != 0 && now - retry_at_ < kLongestWaitNs;
}

bool NicGate::begin_batch(Nanos now) {
  if (now < retry_at_) return false;
  const Nanos age_ns = now - earlier_batch_ended_at_;
  const bool seems_held = host_ != nullptr && now - last_sent_at_ < kLongestWaitNs &&
                          host_->still_holds(rail_, earlier_batch_ended_at_);
  if (seems_held && delivered_up_to_ < earlier_batch_ended_at_) {
    retry_at_ = now + std::clamp((now - last_sent_at_) / 4, kLeastRetryNs, kLongBatchNs);
    refused_ = true;
    return false;
  }
  // If it seems held though it has arrived, what the host holds is not ours, and must not pace us.
  if (age_ns < kShortBatchNs || seems_held) {
    batch_bytes_ = std::min(2 * batch_bytes_, kMostBatchBytes);
  } else if (refused_ && age_ns > kLongBatchNs) {
    batch_bytes_ = std::max(batch_bytes_ / 2, kLeastBatchBytes);
  }
  refused_ = false;
  earlier_batch_ended_at_ = last_sent_at_;
  sent_bytes_ = 0;
  return true;
}

}  // namespace spindrift::transport
