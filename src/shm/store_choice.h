#pragma once

#include <cstdint>
#include <utility>

#include "base/faster_of_two.h"
#include "base/nanos.h"
#include "shm/layout.h"

namespace spindrift::shm {

// Whether a stream is faster with cached or uncached stores. That depends on where its two ends run, which
// can change at any time and is hidden in a virtual machine.
class StoreChoice {
 public:
  bool uncached() const { return choice_.uses_second(); }

  // The stream has written that much since the last call.
  void advance(Nanos now, std::uint64_t bytes) {
    const Nanos since = std::exchange(advanced_at_, now);
    if (since != kNever) choice_.add(now - since, bytes);
  }

  // The time until the next advance() is not the stream's.
  void pause() { advanced_at_ = kNever; }

 private:
  FasterOfTwo choice_{2 * kSegmentBytes, kSegmentBytes};  // until the ring holds nothing of the other kind
  Nanos advanced_at_ = kNever;
};

}  // namespace spindrift::shm
