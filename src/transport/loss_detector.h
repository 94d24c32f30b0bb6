#pragma once

#include <cstdint>
#include <vector>

#include "transport/config.h"
#include "transport/delay_estimator.h"
#include "transport/sent_packet.h"

namespace spindrift::transport {

// Decides which packets in flight to one peer are lost, and when silence calls for a probe.
//
// Only an ACK can prove a loss. A timer sends one probe and lets its ACK speak for the rest, so a peer that
// is merely descheduled costs a few packets and never a window.
class LossDetector {
 public:
  enum class Verdict : std::uint8_t {
    kUnknown,    // nothing sent after it has been acknowledged, so the same holds for all later packets
    kOvertaken,  // on another path, and not by long
    kDropped,    // its path delivered a later one
    kOverdue,    // its path may be dead
  };

  LossDetector(const Config& config, const DelayEstimator& delay) : config_(config), delay_(delay) {}

  void note_sent(Nanos now, bool was_idle);
  // The packet's latest transmission arrived.
  void note_delivered(const SentPacket& packet);
  // The peer reported all that had reached it by this time, plus the way back.
  void note_report_as_of(Nanos reported_at) { reported_at_ = std::max(reported_at_, reported_at); }
  void note_progress(Nanos now);
  void note_needless_repair();
  // The first transmission had arrived, but its ACK took this long.
  void note_needless_probe(Nanos waited_ns);
  void note_round_end();

  Verdict judge(const SentPacket& packet) const;

  Nanos probe_at(const SentPacket& oldest) const;
  // Returns the interval that has run out.
  Nanos note_probe(Nanos now);

 private:
  Nanos allowance_ns() const { return delay_.high_ns() + delay_.median_ns() / 4 + reorder_ns_; }
  Nanos probe_interval_ns() const;

  const Config& config_;
  const DelayEstimator& delay_;
  std::vector<std::uint64_t> delivered_order_by_path_;
  std::uint64_t delivered_order_ = 0;
  Nanos reported_at_ = 0;
  Nanos active_at_ = 0;  // of the last send or progress
  Nanos probed_at_ = 0;
  Nanos backoff_ns_ = 0;
  Nanos reorder_ns_ = 0;   // grows with needless repairs
  Nanos patience_ns_ = 0;  // grows with needless probes
};

}  // namespace spindrift::transport
