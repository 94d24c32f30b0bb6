#pragma once

#include <array>
#include <cstdint>

#include "base/nanos.h"

namespace spindrift::sim {

// The first version of BBR, as Linux has it, without PROBE_RTT. It paces at the best delivery rate of the
// last ten round trips, and a loss does not lower that. Amounts are in segments, and rates in segments per
// nanosecond.
class Bbr {
 public:
  // What the sender knew when a segment left, which the segment's ACK brings back.
  struct Stamp {
    std::uint32_t delivered = 0;
    bool app_limited = false;
    Nanos delivered_at = 0;
  };

  Bbr(Nanos rtt_ns, std::uint32_t most_burst_segments, std::uint32_t first_phase);

  double segments() const { return segments_; }
  double pacing_rate() const;
  // What it sends in a millisecond.
  std::uint32_t burst_segments() const;

  Stamp stamp(Nanos now, std::uint32_t in_flight);
  // The application has nothing more to send, so rates will be too low until what is in flight has come.
  void note_idle(std::uint32_t in_flight) { app_limited_until_ = delivered_ + in_flight + 1; }
  void note_ack(const Stamp& stamp, std::uint32_t delivered, std::uint32_t in_flight, Nanos rtt_ns,
                Nanos now);
  // For a round trip after a loss, it sends only as much as arrives.
  void conserve(std::uint32_t in_flight);
  void collapse() { segments_ = 1; }

 private:
  enum class Mode : std::uint8_t { kStartup, kDrain, kProbe };

  double bandwidth() const;
  double pipe_segments() const { return bandwidth() * static_cast<double>(min_rtt_ns_); }
  void begin_round(bool app_limited);

  std::uint32_t most_burst_segments_;
  Nanos min_rtt_ns_;
  double segments_;
  double first_rate_;
  Mode mode_ = Mode::kStartup;
  std::uint32_t phase_;
  Nanos phase_began_at_ = 0;

  std::uint32_t delivered_ = 0;
  Nanos delivered_at_ = 0;
  std::uint32_t app_limited_until_ = 0;
  std::uint32_t round_ends_at_ = 0;  // in what has been delivered
  std::uint32_t rounds_ = 0;
  std::array<double, 10> best_rates_{};  // by round
  double rate_to_beat_ = 0;
  int flat_rounds_ = 0;
  double segments_before_loss_ = 0;  // while it conserves
};

}  // namespace spindrift::sim
