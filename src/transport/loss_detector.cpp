#include "transport/loss_detector.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr Nanos kMaxProbeIntervalNs = 250 * kMillisecond;
// A peer that computes or shares its core answers within about this time; waiting longer only slows repairs.
constexpr Nanos kMaxPatienceNs = 6 * kMillisecond;
// Where hardly anything is lost, an ACK that can wait for a ride saves more than a prompt probe would.
constexpr std::uint64_t kCalmRounds = 1024;
constexpr Nanos kCalmAckDelays = 8;
// Patience fades over so many rounds, and more slowly once losses are rare.
constexpr Nanos kShortPatienceRounds = 64;
constexpr Nanos kLongPatienceRounds = 512;
constexpr std::uint64_t kRoundsToKeepPatience = 256;

Nanos longest_interval_ns(const DelayEstimator& delay) {
  return std::max(kMaxProbeIntervalNs, 2 * delay.base_ns());
}

}  // namespace

void LossDetector::Leeway::end_round() {
  const Nanos rounds =
      ++rounds_without_loss < kRoundsToKeepPatience ? kShortPatienceRounds : kLongPatienceRounds;
  patience_ns -= (patience_ns + rounds - 1) / rounds;
  reorder_ns -= (reorder_ns + 127) / 128;
}

void LossDetector::note_sent(Nanos now, bool was_idle) {
  // While probes go unanswered, new data must not put off the next one for ever.
  if (was_idle || backoff_ns_ == 0) active_at_ = now;
}

LossDetector::Delivery& LossDetector::delivery_on(Path path) {
  if (path >= by_path_.size()) by_path_.resize(path + 1);
  return by_path_[path];
}

void LossDetector::note_delivered(const SentPacket& packet) {
  if (Delivery& latest = delivery_on(packet.path); packet.order > latest.order) {
    latest.order = packet.order & ((std::uint64_t{1} << 56) - 1);
    latest.queue = packet.queue;
  }
  delivered_order_ = std::max(delivered_order_, packet.order);
}

void LossDetector::note_rtt(Path path, Nanos rtt_ns) { delivery_on(path).rtt_ns = rtt_ns; }

void LossDetector::note_progress(Nanos now) {
  active_at_ = now;
  backoff_ns_ = 0;
}

void LossDetector::note_needless_repair() {
  leeway_.reorder_ns =
      std::min(leeway_.reorder_ns + leeway_.reorder_ns / 2 + delay_.median_ns() / 2, 4 * delay_.high_ns());
}

// It at most doubles, so that one long pause of the peer does not slow the repairs that follow.
void LossDetector::note_needless_probe(Nanos waited_ns) {
  leeway_.patience_ns = std::max(
      leeway_.patience_ns,
      std::min({waited_ns + waited_ns / 2, 2 * leeway_.patience_ns + config_.ack_delay_ns, kMaxPatienceNs}));
}

bool LossDetector::expects_late_acks() const { return leeway_.patience_ns > kMaxPatienceNs / 4; }

// A long path that is seldom used is not among the recent samples.
Nanos LossDetector::allowance_ns(Path path) const {
  const Nanos path_ns = path < by_path_.size() ? std::min(by_path_[path].rtt_ns, 4 * delay_.median_ns()) : 0;
  const Nanos spread_ns = std::min(delay_.high_ns() - delay_.base_ns(), config_.jitter_ns);
  return std::max(delay_.high_ns(), path_ns) + std::max(delay_.median_ns() / 4, spread_ns) +
         leeway_.reorder_ns;
}

LossDetector::Verdict LossDetector::judge(const SentPacket& packet) const {
  if (packet.order >= delivered_order_) return Verdict::kUnknown;
  const Nanos age_ns = reported_at_ - packet.sent_at;
  if (packet.path < by_path_.size() && by_path_[packet.path].order > packet.order) {
    // Needless repairs may mean that even one path reorders, as under a switch that sprays. And the peer
    // reads its queues in any order.
    const bool order_holds =
        leeway_.reorder_ns < delay_.median_ns() / 8 && by_path_[packet.path].queue == packet.queue;
    return order_holds || age_ns > delay_.median_ns() + leeway_.reorder_ns ? Verdict::kDropped
                                                                           : Verdict::kOvertaken;
  }
  return age_ns > allowance_ns(packet.path) ? Verdict::kOverdue : Verdict::kOvertaken;
}

Nanos LossDetector::patience_ns() const {
  const bool is_calm = leeway_.rounds_without_loss >= kCalmRounds;
  return std::max(leeway_.patience_ns, is_calm ? kCalmAckDelays * config_.ack_delay_ns : 0);
}

Nanos LossDetector::probe_interval_ns(Path path) const {
  if (backoff_ns_ > 0) return backoff_ns_;
  // The allowance is too small for the hosts' own delays on a short path, and for a round trip that is a
  // guess.
  const Nanos half_ns = delay_.median_ns() / 2;
  const Nanos margin_ns = delay_.measured() ? std::min(half_ns, config_.ack_delay_ns) : half_ns;
  return std::min(allowance_ns(path) + margin_ns + config_.ack_delay_ns + patience_ns(),
                  longest_interval_ns(delay_));
}

Nanos LossDetector::probe_at(const SentPacket& oldest) const {
  const bool overtaken = oldest.order < delivered_order_;
  return std::max(overtaken ? oldest.sent_at : active_at_, probed_at_) + probe_interval_ns(oldest.path);
}

// The back-off is gentler than doubling: with a dead link in each direction, several probes can fail by
// chance.
Nanos LossDetector::note_probe(const SentPacket& oldest, Nanos now) {
  const Nanos interval_ns = probe_interval_ns(oldest.path);
  // A silence that has outlasted our patience is probably loss, so the next probe has less.
  const Nanos needed_ns = backoff_ns_ > 0 ? interval_ns : interval_ns - patience_ns() * 2 / 3;
  backoff_ns_ = std::min(needed_ns + needed_ns / 2 + 1, longest_interval_ns(delay_));
  probed_at_ = now;
  return interval_ns;
}

}  // namespace spindrift::transport
