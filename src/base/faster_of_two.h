#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/nanos.h"

namespace spindrift {

// Which of two ways to move bytes is the faster, where that can change at any time. It times the way in use,
// lap by lap, and now and then gives the other a lap.
class FasterOfTwo {
 public:
  // After a change, the first `settling_bytes` still bear the effects of the other way, and are not timed.
  FasterOfTwo(std::uint64_t lap_bytes, std::uint64_t settling_bytes)
      : lap_bytes_(lap_bytes), settling_bytes_(settling_bytes), unsettled_bytes_(settling_bytes) {}

  bool uses_second() const { return uses_second_; }

  void add(Nanos took_ns, std::uint64_t bytes) {
    if (unsettled_bytes_ > 0) {
      unsettled_bytes_ -= std::min(bytes, unsettled_bytes_);
      return;
    }
    timed_ns_ += took_ns;
    timed_bytes_ += bytes;
    if (timed_bytes_ >= lap_bytes_) end_lap();
  }

 private:
  static constexpr Nanos kTimeBetweenTrials = 64;  // in laps of the slower way

  void end_lap() {
    const Nanos took_ns = std::exchange(timed_ns_, 0) * static_cast<Nanos>(lap_bytes_) /
                          static_cast<Nanos>(std::exchange(timed_bytes_, 0));
    // One interruption should not unseat the way in use.
    own_lap_ns_ = own_lap_ns_ == 0 ? took_ns : std::min(took_ns, own_lap_ns_ + own_lap_ns_ / 4);
    used_ns_ += took_ns;
    if (own_lap_ns_ <= other_lap_ns_ && used_ns_ < kTimeBetweenTrials * other_lap_ns_) return;
    uses_second_ = !uses_second_;
    other_lap_ns_ = std::exchange(own_lap_ns_, 0);
    used_ns_ = 0;
    unsettled_bytes_ = settling_bytes_;
  }

  std::uint64_t lap_bytes_;
  std::uint64_t settling_bytes_;
  std::uint64_t unsettled_bytes_;
  bool uses_second_ = false;
  std::uint64_t timed_bytes_ = 0;  // of this lap
  Nanos timed_ns_ = 0;
  Nanos own_lap_ns_ = 0;  // zero until it is known, as is the other's
  Nanos other_lap_ns_ = 0;
  Nanos used_ns_ = 0;  // since the last change
};

}  // namespace spindrift
