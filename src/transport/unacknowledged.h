#pragma once

#include <cstdint>

#include "base/ring.h"
#include "transport/rail.h"

namespace spindrift::transport {

// The packets that one peer has yet to acknowledge, by sequence number. It holds what they may need for a
// retransmission: their parcels, loans and room in the send buffer.
class Unacknowledged {
 public:
  Unacknowledged(SenderResources& resources, std::uint32_t next_sequence)
      : resources_(resources), end_(next_sequence) {}
  Unacknowledged(const Unacknowledged&) = delete;
  Unacknowledged& operator=(const Unacknowledged&) = delete;
  ~Unacknowledged();

  // The range from the oldest to the newest, of which some may have been acknowledged.
  bool empty() const { return slots_.empty(); }
  std::size_t size() const { return slots_.size(); }
  std::uint32_t begin() const { return end_ - static_cast<std::uint32_t>(slots_.size()); }
  std::uint32_t end() const { return end_; }

  // A train of so many, with the next sequence numbers.
  SentPacket& add(const Body& body, std::size_t count);
  // The train that it is in; null if it is not awaited.
  SentPacket* find(std::uint32_t sequence) {
    const std::uint32_t index = sequence - begin();
    return index < slots_.size() ? slots_[index] : nullptr;
  }

  // The first so many of a train, at most, as a train of their own. It comes before the rest in their list.
  SentPacket& first_of(SentPacket& train, std::size_t count) {
    return count < train.count ? split(train, count) : train;
  }
  // The same for those from `sequence` on, which must be in it.
  SentPacket& part_of(SentPacket& train, std::uint32_t sequence, std::size_t count) {
    if (sequence != train.sequence) split(train, sequence - train.sequence);
    return first_of(train, count);
  }

  // Lets the loan go, since the send buffer has the train's chunks, so far apart.
  void use_copy(SentPacket& train, const std::byte* copy, std::size_t stride_bytes);
  void remove(SentPacket& train);
  // Moves begin() past those that were removed. False when it stays.
  bool advance();
  void clear();

 private:
  SentPacket& split(SentPacket& train, std::size_t count);
  void point(const SentPacket& train, SentPacket* to);
  void close_fragment(link::Loan& loan);

  SenderResources& resources_;
  Ring<SentPacket*> slots_;  // null once acknowledged
  std::uint32_t end_;
};

}  // namespace spindrift::transport
