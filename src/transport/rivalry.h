#pragma once

#include <cstddef>

#include "base/nanos.h"

namespace spindrift::transport {

// Holds a share of a queue that someone else keeps full, as a loss-based TCP does.
//
// There, backing off does not lower the delay, and only starves us. So the window then moves as that TCP's
// does. Rivals of our own kind would keep each other going for ever, which is why all of them stand aside at
// the same times of day: if the queue then drains, nobody else was filling it.
class Rivalry {
 public:
  struct Round {
    Nanos time_of_day = 0;
    double window_bytes = 0;
    double queue_ratio = 0;  // of the queue's delay to the most that we would cause
    bool long_base = false;  // so long that it may hide a queue
    bool limited = false;
    bool lost = false;
  };

  explicit Rivalry(std::size_t packet_bytes) : packet_bytes_(static_cast<double>(packet_bytes)) {}

  // True when it decides the next window.
  bool end_round(const Round& round, std::size_t senders);
  double window_bytes() const { return rounds_aside_ > 0 ? packet_bytes_ / 2 : window_bytes_; }
  // A rival's queue rises and falls. A delay that does not may be a route that has become longer.
  bool delay_varies() const { return delay_varies_; }

 private:
  bool is_starved(const Round& round);
  bool has_drained(const Round& round);
  void begin(const Round& round);
  void end(const Round& round);
  void compete(const Round& round, std::size_t senders);

  double packet_bytes_;
  double window_bytes_ = 0;
  Round first_starved_;
  Nanos queued_at_ = 0;
  Nanos begun_at_ = 0;
  Nanos ended_at_ = 0;
  Nanos doubt_ns_ = 0;  // after the end, in which no sign is believed
  Nanos period_ = 0;
  int starved_rounds_ = 0;
  int times_empty_ = 0;           // in a row, when we stood aside
  int rounds_aside_ = 0;          // that are left
  int starting_losses_ = 0;       // until so many more, the window grows fast
  double queue_ratio_aside_ = 0;  // the last time
  bool delay_varies_ = true;
  bool competing_ = false;
  bool just_cut_ = false;
};

}  // namespace spindrift::transport
