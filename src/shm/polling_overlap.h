#pragma once

#include "base/nanos.h"

namespace spindrift::shm {

// Whether a writer and its reader both keep polling, each on a core of its own. Two copies that overlap then
// take less time than one through the kernel, which must pin every page. Otherwise the ring would stall on
// whichever of them is away.
class PollingOverlap {
 public:
  bool holds() const { return holds_; }

  void begin_poll(Nanos now, bool reader_advanced) {
    if (now - left_at_ > kAwayNs) {
      holds_ = false;
    } else if (reader_advanced) {
      holds_ = true;
      advanced_at_ = now;
    } else if (now - advanced_at_ > kStalledNs) {
      holds_ = false;
    }
  }

  void end_poll(Nanos now) { left_at_ = now; }

  // The writer spent that long on the stream outside a poll, and so was not away.
  void excuse(Nanos spent_ns) { left_at_ += spent_ns; }

  // The writer had nothing out, so the time since its last poll says nothing.
  void resume(Nanos now) { left_at_ = advanced_at_ = now; }

  void end() { holds_ = false; }

 private:
  static constexpr Nanos kAwayNs = 60 * kMicrosecond;
  static constexpr Nanos kStalledNs = 200 * kMicrosecond;

  Nanos left_at_ = 0;
  Nanos advanced_at_ = 0;
  bool holds_ = false;
};

}  // namespace spindrift::shm
