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

  // What false alarms have taught us about a host.
  struct Leeway {
    void end_round();

    Nanos reorder_ns = 0;   // grows with needless repairs
    Nanos patience_ns = 0;  // grows with needless probes
    std::uint64_t rounds_without_loss = 0;
  };

  LossDetector(const Config& config, const DelayEstimator& delay, Leeway& leeway)
      : config_(config), delay_(delay), leeway_(leeway) {}

  void note_sent(Nanos now, bool was_idle);
  // The packet's latest transmission arrived.
  void note_delivered(const SentPacket& packet);
  void note_overtaken(const SentPacket& packet) {
    delivered_order_ = std::max(delivered_order_, packet.order + 1);
  }
  // The peer reported all that had reached it by this time, plus the way back.
  void note_report_as_of(Nanos reported_at) { reported_at_ = std::max(reported_at_, reported_at); }
  void note_progress(Nanos now);
  void note_needless_repair();
  // The first transmission had arrived, but its ACK took this long.
  void note_needless_probe(Nanos waited_ns);
  // A network that loses packets is worth some needless probes.
  void note_loss() {
    leeway_.patience_ns /= 4;
    leeway_.rounds_without_loss = 0;
  }
  void note_rtt(Path path, Nanos rtt_ns);

  // Most probes of late were needless, though we waited long.
  bool expects_late_acks() const;

  Verdict judge(const SentPacket& packet) const;

  // How much longer than the path needs the first probe waits.
  Nanos patience_ns() const;
  Nanos probe_at(const SentPacket& oldest) const;
  // Returns the interval that has run out.
  Nanos note_probe(const SentPacket& oldest, Nanos now);

 private:
  // The latest that a path has delivered.
  struct Delivery {
    std::uint64_t order : 56 = 0;
    std::uint64_t queue : 8 = 0;
    Nanos rtt_ns = 0;
  };

  Delivery& delivery_on(Path path);
  Nanos allowance_ns(Path path) const;
  Nanos probe_interval_ns(Path path) const;

  const Config& config_;
  const DelayEstimator& delay_;
  Leeway& leeway_;
  std::vector<Delivery> by_path_;
  std::uint64_t delivered_order_ = 0;
  Nanos reported_at_ = 0;
  Nanos active_at_ = 0;  // of the last send or progress
  Nanos probed_at_ = 0;
  Nanos backoff_ns_ = 0;
};

}  // namespace spindrift::transport
