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
  void compete(const Round& round, std::size_t senders);

  double packet_bytes_;
  double window_bytes_ = 0;  // zero without a rival
  Nanos starved_since_ = 0;
  Nanos period_ = 0;
  int starved_rounds_ = 0;
  int rounds_aside_ = 0;          // that are left
  int starting_losses_ = 0;       // until so many more, the window grows fast
  double queue_ratio_aside_ = 0;  // the last time
  bool delay_varies_ = true;
  bool just_cut_ = false;
};

}  // namespace spindrift::transport
