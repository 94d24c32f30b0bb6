#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/nanos.h"

namespace spindrift::transport {

// Small sends to one peer that follow each other closely, with no poll between them. The first few leave at
// once, and later ones are held to share packets.
class SendRun {
 public:
  // A send is about to leave. True when it comes late enough in a run to be held. `epoch` changes at each
  // poll.
  bool extend(std::uint32_t epoch, Nanos now) {
    // Held sends read no clock, so the time that they took to fill a burst is no gap.
    const bool close = std::exchange(filled_, false) || now - extended_at_ <= kGapNs;
    if (epoch != epoch_ || !close) {
      // A peer that was just sent a long run will probably get another, which only its first send need
      // announce.
      unheld_ = std::exchange(length_, 0) >= kLongRun ? 1 : kUnheld;
    }
    epoch_ = epoch;
    extended_at_ = now;
    return ++length_ > unheld_;
  }

  // False when the queue has reached the limit already.
  bool hold_up_to(std::size_t limit_bytes, std::size_t queued_bytes) {
    limit_bytes_ = limit_bytes;
    return queued_bytes < limit_bytes;
  }

  // One more send has joined those held. False when they should now leave.
  bool add_held(std::size_t queued_bytes) {
    ++length_;
    filled_ = queued_bytes >= limit_bytes_;
    return !filled_;
  }

 private:
  static constexpr std::uint32_t kUnheld = 3;
  static constexpr std::uint32_t kLongRun = 32;
  static constexpr Nanos kGapNs = 40 * kMicrosecond;

  std::uint32_t epoch_ = 0;
  std::uint32_t length_ = 0;
  std::uint32_t unheld_ = kUnheld;
  bool filled_ = false;
  Nanos extended_at_ = 0;
  std::size_t limit_bytes_ = 0;
};

}  // namespace spindrift::transport
