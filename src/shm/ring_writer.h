#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "shm/layout.h"
#include "shm/segment.h"

namespace spindrift::shm {

// Finds room for records in a segment. The ring starts small, since most peers need little, and doubles when
// the reader falls behind, for as long as a budget shared with other rings lasts.
class RingWriter {
 public:
  static constexpr std::uint32_t kInitialBytes = 16 * kKiB;

  RingWriter(const Segment& segment, std::size_t& growth_left_bytes)
      : base_(segment.at(0)), growth_left_bytes_(growth_left_bytes) {}
  RingWriter(const RingWriter&) = delete;
  RingWriter& operator=(const RingWriter&) = delete;
  ~RingWriter() { growth_left_bytes_ += limit_ - kInitialBytes; }

  std::uint32_t next_sequence() const { return sequence_; }

  // Small enough that the reader copies one fragment out while the writer copies the next in.
  std::uint32_t max_payload_bytes() const { return std::min<std::uint32_t>(limit_ / 4, 16 * kKiB); }

  // Whether it is, or may become, large enough to keep two cores busy.
  bool is_roomy() const { return limit_ + growth_left_bytes_ >= kSegmentBytes / 2; }

  // Whether a record fits at head(), as far as is known. A line always stays free after it, for a wrap.
  bool fits(std::uint32_t bytes) const { return head_ + bytes < (tail_ > head_ ? tail_ : limit_); }

  // Everything before the reader's offset may be overwritten.
  void release_until(std::uint32_t offset) { tail_ = std::clamp(offset, kRingStart, limit_); }

  // Grows or wraps if that makes the record fit.
  bool make_room(std::uint32_t bytes);

  std::byte* head() const { return base_ + head_; }

  // Hands the record at head() to the reader, under next_sequence().
  void publish(Mark mark) { publish(mark, head_ + footprint(mark)); }

 private:
  void publish(Mark mark, std::uint32_t next_offset) {
    mark.sequence = sequence_++;
    // Old payload may look like the next mark. Clearing it every time would cost a second line's transfer.
    if (looks_ready(next_offset)) mark_at(base_ + next_offset).store(mark, std::memory_order_relaxed);
    mark_at(head()).store(mark, std::memory_order_release);
    head_ = next_offset;
  }

  bool looks_ready(std::uint32_t offset) const {
    return mark_at(base_ + offset).load(std::memory_order_relaxed).sequence == sequence_;
  }

  std::byte* base_;
  std::size_t& growth_left_bytes_;
  std::uint32_t sequence_ = kFirstSequence;
  std::uint32_t head_ = kRingStart;
  std::uint32_t tail_ = kRingStart;
  std::uint32_t limit_ = kInitialBytes;
};

}  // namespace spindrift::shm
