#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/nanos.h"

namespace spindrift::transport {

// Whether to acknowledge a message before the application sees it. An ACK that waits for a reply is stranded
// when the application computes instead, and the probes that follow wake both hosts several times.
class AckHaste {
 public:
  void note_lateness(Nanos late_ns) { stranded_ = stranded_ || late_ns >= kStrandedNs; }

  // The peer has asked again for a packet that had come.
  void note_needless_probe() {
    if (!std::exchange(stranded_, false) || left_ > 0) return;
    span_ = patient_ < kLeastSpan ? std::clamp<std::uint16_t>(2 * span_, kLeastSpan, kMostSpan) : kLeastSpan;
    left_ = span_;
    patient_ = 0;
  }

  // For each message.
  bool take() {
    stranded_ = false;
    if (left_ > 0) {
      --left_;
      return true;
    }
    if (patient_ < kLeastSpan) ++patient_;
    return false;
  }

 private:
  static constexpr Nanos kStrandedNs = 100 * kMicrosecond;
  static constexpr std::uint16_t kLeastSpan = 16;  // ACKs, which together cost about as much as one stranded
  static constexpr std::uint16_t kMostSpan = 512;

  bool stranded_ = false;  // since the last message
  std::uint16_t span_ = 0;
  std::uint16_t left_ = 0;
  std::uint16_t patient_ = 0;  // messages since the haste ended
};

}  // namespace spindrift::transport
