#pragma once

#include <algorithm>
#include <cstdint>

#include "transport/config.h"
#include "transport/delay_estimator.h"
#include "transport/rivalry.h"

namespace spindrift::transport {

// How much may be in flight to one peer, over all paths.
//
// Once per round trip the window moves so as to keep a set number of bytes, not microseconds, in switch
// queues. One setting then suits links of any speed, and equal shares of a queue are equal shares of a link.
class CongestionWindow {
 public:
  CongestionWindow(const Config& config, std::size_t packet_bytes);

  // The window or the receiver's credit, whichever is less. It can be less than a packet.
  std::size_t limit_bytes() const { return std::min(static_cast<std::size_t>(window_bytes_), credit_bytes_); }
  std::size_t burst_bytes() const;

  void set_credit(std::size_t credit_bytes, std::size_t senders);
  // Others may have started meanwhile, so fall back to what may be sent unasked.
  void restart_after_pause(Nanos now);

  void note_limited() { round_.limited = true; }
  void note_delivered(std::size_t bytes) { round_.delivered_bytes += bytes; }
  // `on_live_path`: else the path may have died, which says nothing about the others. If it has
  // `failed_before`, it probably has.
  void note_lost(std::size_t bytes, bool on_live_path, bool failed_before) {
    round_.may_have_overflowed |= on_live_path || !failed_before;
    round_.lost_bytes += bytes;
    round_.dropped_bytes += on_live_path ? bytes : 0;
    ++round_.lost_packets;
  }
  void note_sample(bool marked) {
    ++round_.samples;
    round_.marked_samples += marked ? 1 : 0;
  }

  // A round ends when something sent during it is acknowledged.
  Nanos round_started_at() const { return round_.started_at; }
  void end_round(Nanos now, DelayEstimator& delay);

 private:
  struct Round {
    Nanos started_at = 0;
    std::size_t delivered_bytes = 0;
    std::size_t lost_bytes = 0;
    std::size_t dropped_bytes = 0;  // those of them on live paths
    std::size_t lost_packets = 0;
    std::size_t samples = 0;
    std::size_t marked_samples = 0;
    bool may_have_overflowed = false;
    // There was more to send than the window, or the burst that follows from it, allowed.
    bool limited = false;
  };

  [[gnu::noinline]] double next_window_bytes(Nanos now, DelayEstimator& delay);
  void widen_share(Nanos now, bool queue_stands);

  const Config& config_;
  std::size_t packet_bytes_;
  double window_bytes_;
  std::size_t credit_bytes_;
  std::size_t senders_ = 1;
  double queue_scale_ = 1;  // lowered where buffers prove too shallow for Config::queue_bytes
  Nanos overflowed_at_ = 0;
  Rivalry rivalry_;
  Round round_;
};

}  // namespace spindrift::transport
