#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "transport/config.h"

namespace spindrift::transport {

// How much may be in flight to one host, over all paths. It follows Swift (Kumar et al., SIGCOMM 2020): once
// per round trip the window moves so as to hold the queueing delay at a target, which is higher for slower
// flows. docs/congestion.md gives each departure and its reason.
class Controller {
 public:
  // What a round has shown of the network.
  struct Delays {
    Nanos base_ns = 0;
    Nanos queue_ns = 0;
    Nanos typical_queue_ns = 0;   // the median of the latest, with all their noise
    bool queue_is_local = false;  // it stands in our own host
  };

  Controller(const Config& config, std::size_t packet_bytes);

  // It can be less than a packet.
  std::size_t window_bytes() const { return static_cast<std::size_t>(window_bytes_); }
  // What one system call may send. Zero stands for one packet.
  std::size_t burst_bytes() const {
    return drain_ ? std::min(burst_bytes_, window_bytes() / 2) : burst_bytes_;
  }

  // In bytes a nanosecond, over the last few rounds.
  double delivery_rate() const { return delivery_rate_; }

  // How many compete for the receiver, by its own word.
  std::size_t senders() const { return senders_; }
  void on_senders(std::size_t senders) { senders_ = std::max<std::size_t>(senders, 1); }
  // Nothing has been in flight for this long.
  void on_resume(Nanos now, Nanos pause_ns, Nanos base_ns);

  void on_sent(std::size_t in_flight_bytes) {
    round_.peak_bytes = std::max(round_.peak_bytes, in_flight_bytes);
  }
  // There was more to send than the window allowed.
  void on_limited() { round_.limited = true; }
  // The same for a burst. A larger window would not help while the burst has yet to catch up with this one.
  void on_burst_limited() {
    round_.burst_limited = true;
    round_.limited |= !burst_lags_;
  }
  void on_delivered(std::size_t bytes) { round_.delivered_bytes += bytes; }
  // `on_live_path`: else the path may have died, which says nothing about the others. If it has
  // `failed_before`, it probably has.
  void on_lost(std::size_t bytes, bool on_live_path, bool failed_before) {
    round_.may_have_overflowed |= on_live_path || !failed_before;
    round_.lost_bytes += bytes;
    round_.dropped_bytes += on_live_path ? bytes : 0;
    ++round_.lost_packets;
  }
  // So many packets that were taken for lost had arrived.
  void on_needless_repairs(std::size_t packets);
  // Recent losses were not congestion: the packets were too large, or their rail was down.
  void on_losses_explained();
  void on_burst_lost() { ++round_.lost_bursts; }
  void on_sample(bool marked) {
    ++round_.samples;
    round_.marked_samples += marked ? 1 : 0;
  }

  Nanos round_started_at() const { return round_.started_at; }
  // The first answer comes by the fastest path, so a round goes on until most of its flight is accounted for.
  bool round_is_covered(std::size_t in_flight_bytes) const {
    return round_.delivered_bytes + round_.lost_bytes >= std::min(round_.peak_bytes / 2, in_flight_bytes);
  }
  // How many of the latest samples speak for it.
  std::size_t round_samples() const {
    return std::max<std::size_t>(round_.samples, window_bytes_ < packet_bytes_ ? 1 : 3);
  }
  // A light exchange ends a round with every message, and most of those teach nothing.
  bool skip_round(Nanos now, Nanos base_ns, Nanos median_ns);
  [[gnu::noinline]] void end_round(Nanos now, const Delays& delays);

 private:
  struct Round {
    Nanos started_at = 0;
    std::size_t peak_bytes = 0;
    std::size_t delivered_bytes = 0;
    std::size_t lost_bytes = 0;
    std::size_t dropped_bytes = 0;  // those of them on live paths
    std::size_t lost_packets = 0;
    std::size_t lost_bursts = 0;  // those of them that ended one
    std::size_t samples = 0;
    std::size_t marked_samples = 0;
    bool may_have_overflowed = false;
    bool limited = false;
    bool burst_limited = false;
  };

  // A round, as the rules see it.
  struct Reading {
    double rtt_ns() const { return base_ns + queue_ns + 1; }

    double queue_ns = 0;
    double base_ns = 0;
    double used_bytes = 0;  // of the window
    double full_target_ns = 0;
    double target_ns = 0;  // less, after an overflow
    double typical_queue_ns = 0;
    bool queue_is_local = false;
    bool in_crowd = false;           // of flows that together overflow a buffer with a few packets each
    bool queue_has_drained = false;  // since the last overflow
    bool overflowed_lately = false;
    bool collapsed = false;   // so much was lost that the delay does not matter
    bool overflowed = false;  // a buffer did, or ECN says that one is about to
  };

  // The state before a loss, in case it proves to have been none.
  struct Undo {
    std::size_t lost_packets = 0;
    std::uint32_t rounds_left = 0;
    double window_bytes = 0;
    double rtt_limit_ns = 0;
    double loss_rate = 0;
    Nanos congested_at = 0;
    bool competes = false;
  };

  // A few rounds in which the window does not follow the delay.
  struct Drain {
    enum class Phase : std::uint8_t {
      kDraining,
      kPushing,
      kSettling,  // the window is back, but samples still show the other phases
    };

    Phase phase = Phase::kDraining;
    double rtt_ns = 0;
    Nanos phase_ends_at = 0;
    double window_bytes = 0;  // to return to
    double first_queue_ns = 0;
    double least_queue_ns = 0;
  };

  double& usual_window_bytes() { return drain_ ? drain_->window_bytes : window_bytes_; }
  void measure_rate(Nanos now, Nanos base_ns);
  double share_bytes() const;
  double least_bytes() const;
  double cautious_share(const Reading& reading) const;
  double target_at(double bytes_per_ns, const Reading& reading) const;
  Reading read(Nanos now, const Delays& delays);
  void judge_losses(Reading& reading);
  void set_rtt_limit(const Reading& reading);
  void apply_rtt_limit(Nanos now, Reading& reading);
  bool is_sparse() const;
  double least_queue_ns() const;
  double follow_delay(const Reading& reading);
  double back_off(const Reading& reading);
  double compete(Nanos now, const Reading& reading);
  bool must_drain(Nanos now, const Reading& reading);
  bool is_empty(const Reading& reading) const;
  void begin_drain(Nanos now, const Reading& reading);
  void continue_drain(Nanos now, const Reading& reading);
  void begin_competing(Nanos now);
  void set_window(double bytes, double rtt_ns);

  const Config& config_;
  double packet_bytes_;
  double unasked_bytes_;  // what all of an incast's senders may start with
  double window_bytes_ = 0;
  std::size_t burst_bytes_ = 0;
  std::size_t senders_ = 1;
  double delivery_rate_ = 0;
  double burst_rate_ = 0;  // in bytes a nanosecond
  bool burst_lags_ = false;
  Round round_;
  Undo undo_;

  double rtt_limit_ns_ = 0;  // below that of the last overflow; zero until there is one
  double deepest_queue_ns_ = 0;
  double loss_rate_ = 0;
  bool queue_has_been_seen_ = false;
  Nanos overflowed_at_ = -kNever / 2;
  Nanos crowded_until_ = 0;
  Nanos congested_at_ = kNever;  // when the window was last cut

  bool competes_ = false;  // others fill the queue whatever we do, so only loss counts, as it does for them
  bool catching_up_ = false;  // competing, and no loss yet
  std::optional<Drain> drain_;
  double queue_stood_ns_ = 0;  // since it was last empty or drained
  double last_queue_ns_ = 0;
};

}  // namespace spindrift::transport
