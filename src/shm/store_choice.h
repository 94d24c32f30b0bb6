#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "base/nanos.h"
#include "shm/layout.h"

namespace spindrift::shm {

// Whether a stream is faster with cached or uncached stores. That depends on where its two ends run, which
// can change at any time and is hidden in a virtual machine. So it times the kind in use, lap by lap, and now
// and then gives the other a lap.
class StoreChoice {
 public:
  bool uncached() const { return uncached_; }

  // The stream has written that much since the last call.
  void advance(Nanos now, std::uint64_t bytes) {
    const Nanos since = std::exchange(advanced_at_, now);
    if (since == kNever) return;
    if (settling_bytes_ > 0) {
      settling_bytes_ -= std::min(bytes, settling_bytes_);
      return;
    }
    lap_ns_ += now - since;
    lap_bytes_ += bytes;
    if (lap_bytes_ >= kLapBytes) end_lap();
  }

  // The time until the next advance() is not the stream's.
  void pause() { advanced_at_ = kNever; }

 private:
  static constexpr std::uint64_t kLapBytes = 2 * kSegmentBytes;
  static constexpr Nanos kTimeBetweenTrials = 64;  // in laps of the slower kind

  void end_lap() {
    const Nanos took_ns = std::exchange(lap_ns_, 0) * Nanos{kLapBytes} / static_cast<Nanos>(lap_bytes_);
    lap_bytes_ = 0;
    // One interruption should not unseat the kind in use.
    own_lap_ns_ = own_lap_ns_ == 0 ? took_ns : std::min(took_ns, own_lap_ns_ + own_lap_ns_ / 4);
    used_ns_ += took_ns;
    if (own_lap_ns_ <= other_lap_ns_ && used_ns_ < kTimeBetweenTrials * other_lap_ns_) return;
    uncached_ = !uncached_;
    other_lap_ns_ = std::exchange(own_lap_ns_, 0);
    used_ns_ = 0;
    settling_bytes_ = kSegmentBytes;
  }

  bool uncached_ = false;
  Nanos advanced_at_ = kNever;
  std::uint64_t settling_bytes_ = kSegmentBytes;  // until the ring holds nothing of the other kind
  std::uint64_t lap_bytes_ = 0;
  Nanos lap_ns_ = 0;
  Nanos own_lap_ns_ = 0;  // zero until it is known, as is the other's
  Nanos other_lap_ns_ = 0;
  Nanos used_ns_ = 0;  // since the last change
};

}  // namespace spindrift::shm
