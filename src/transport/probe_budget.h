#pragma once

#include <algorithm>
#include <cstddef>

#include "base/bytes.h"
#include "base/nanos.h"

namespace spindrift::transport {

// How much data one endpoint may send again on the strength of silence alone. Silence usually means a slow
// peer or a long queue, and then it comes from many peers at once.
class ProbeBudget {
 public:
  void on_delivered(std::size_t bytes) { bytes_ = std::min(bytes_ + bytes / kDataPerProbe, kMostBytes); }

  bool spend(std::size_t bytes, Nanos now) {
    if (now >= refill_at_) {
      bytes_ = std::max(bytes_, kLeastBytes);
      refill_at_ = now + kRefillNs;
    }
    if (bytes > bytes_) return false;
    bytes_ -= bytes;
    return true;
  }

 private:
  static constexpr std::size_t kDataPerProbe = 16;
  static constexpr std::size_t kLeastBytes = 20 * kKiB;  // two jumbo frames
  static constexpr std::size_t kMostBytes = 128 * kKiB;
  static constexpr Nanos kRefillNs = kSecond;

  std::size_t bytes_ = 0;
  Nanos refill_at_ = 0;
};

}  // namespace spindrift::transport
