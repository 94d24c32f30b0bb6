#include "transport/loss_detector.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr Nanos kMaxProbeIntervalNs = 250 * kMillisecond;
// A computing peer's helper thread answers within about this time; waiting longer only slows real repairs.
constexpr Nanos kMaxPatienceNs = kMillisecond;

}  // namespace

void LossDetector::note_sent(Nanos now, bool was_idle) {
  // While probes go unanswered, new data must not put off the next one for ever.
  if (was_idle || backoff_ns_ == 0) active_at_ = now;
}

void LossDetector::note_delivered(const SentPacket& packet) {
  if (packet.path >= delivered_order_by_path_.size()) delivered_order_by_path_.resize(packet.path + 1);
  std::uint64_t& on_path = delivered_order_by_path_[packet.path];
  on_path = std::max(on_path, packet.order);
  delivered_order_ = std::max(delivered_order_, packet.order);
}

void LossDetector::note_progress(Nanos now) {
  active_at_ = now;
  backoff_ns_ = 0;
}

void LossDetector::note_needless_repair() {
  reorder_ns_ = std::min(reorder_ns_ + reorder_ns_ / 2 + delay_.median_ns() / 2, 4 * delay_.high_ns());
}

// It at most doubles, so that one long pause of the peer does not slow the repairs that follow.
void LossDetector::note_needless_probe(Nanos waited_ns) {
  patience_ns_ =
      std::max(patience_ns_, std::min({waited_ns, 2 * patience_ns_ + config_.ack_delay_ns, kMaxPatienceNs}));
}

void LossDetector::note_round_end() {
  reorder_ns_ -= (reorder_ns_ + 31) / 32;
  patience_ns_ -= (patience_ns_ + 15) / 16;
}

LossDetector::Verdict LossDetector::judge(const SentPacket& packet) const {
  if (packet.order >= delivered_order_) return Verdict::kUnknown;
  const Nanos age_ns = reported_at_ - packet.sent_at;
  if (packet.path < delivered_order_by_path_.size() && delivered_order_by_path_[packet.path] > packet.order) {
    // Needless repairs may mean that even one path reorders, as under a switch that sprays.
    const bool order_holds = reorder_ns_ < delay_.median_ns() / 8;
    return order_holds || age_ns > delay_.median_ns() + reorder_ns_ ? Verdict::kDropped : Verdict::kOvertaken;
  }
  return age_ns > allowance_ns() ? Verdict::kOverdue : Verdict::kOvertaken;
}

Nanos LossDetector::probe_interval_ns() const {
  if (backoff_ns_ > 0) return backoff_ns_;
  return std::min(allowance_ns() + delay_.median_ns() / 2 + config_.ack_delay_ns + patience_ns_,
                  kMaxProbeIntervalNs);
}

Nanos LossDetector::probe_at(const SentPacket& oldest) const {
  const bool overtaken = oldest.order < delivered_order_;
  return std::max(overtaken ? oldest.sent_at : active_at_, probed_at_) + probe_interval_ns();
}

// The back-off is gentler than doubling: with a dead link in each direction, several probes can fail by
// chance.
Nanos LossDetector::note_probe(Nanos now) {
  const Nanos interval_ns = probe_interval_ns();
  backoff_ns_ = std::min(interval_ns + interval_ns / 2 + 1, kMaxProbeIntervalNs);
  probed_at_ = now;
  return interval_ns;
}

}  // namespace spindrift::transport
