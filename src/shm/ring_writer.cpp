#include "shm/ring_writer.h"

namespace spindrift::shm {

bool RingWriter::make_room(std::uint32_t bytes) {
  if (fits(bytes)) return true;
  if (tail_ > head_) return false;

  const bool crowded = head_ - tail_ + bytes > limit_ / 2;
  if (crowded && limit_ < kSegmentBytes && limit_ <= growth_left_bytes_) {
    growth_left_bytes_ -= limit_;
    limit_ *= 2;
    return true;
  }
  if (kRingStart + bytes >= tail_) return false;
  publish({.kind = Kind::kWrap}, kRingStart);
  return true;
}

}  // namespace spindrift::shm
