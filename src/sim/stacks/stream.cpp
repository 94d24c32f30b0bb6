#include "sim/stacks/stream.h"

#include <algorithm>

namespace spindrift::sim {

void Stream::append(FlowId id, std::uint64_t bytes) {
  if (failed_) return flows_.note_failed(id);
  const auto full_packets = static_cast<Sequence>((bytes - 1) / payload_bytes_);
  messages_.push_back({id, end(), end() + full_packets + 1,
                       static_cast<std::uint32_t>(bytes - std::uint64_t{full_packets} * payload_bytes_)});
}

const Stream::Message& Stream::message_at(Sequence sequence) const {
  return *std::ranges::upper_bound(messages_, sequence, {}, &Message::end);
}

std::uint32_t Stream::payload_bytes(Sequence sequence) const {
  const Message& message = message_at(sequence);
  return sequence + 1 == message.end ? message.last_payload_bytes : payload_bytes_;
}

void Stream::receive_up_to(Sequence end) {
  for (; received_ < end; ++received_)
    flows_.note_received(message_at(received_).flow, payload_bytes(received_));
}

void Stream::acknowledge_up_to(Sequence end) {
  acknowledged_ = std::max(acknowledged_, end);
  while (sent_messages_ < messages_.size() && messages_[sent_messages_].end <= acknowledged_)
    flows_.note_sent(messages_[sent_messages_++].flow);
}

void Stream::fail() {
  failed_ = true;
  while (sent_messages_ < messages_.size()) flows_.note_failed(messages_[sent_messages_++].flow);
}

ReorderBuffer::Range ReorderBuffer::add(Sequence sequence) {
  if (sequence < next_expected_) return {0, next_expected_};
  if (sequence == next_expected_ && ranges_.empty()) return {0, ++next_expected_};

  auto range = std::ranges::lower_bound(ranges_, sequence, {}, &Range::end);
  if (range == ranges_.end() || range->first > sequence + 1)
    range = ranges_.insert(range, {sequence, sequence});
  *range = {std::min(range->first, sequence), std::max(range->end, sequence + 1)};
  if (const auto after = range + 1; after != ranges_.end() && after->first == range->end) {
    range->end = after->end;
    ranges_.erase(after);
  }
  if (range->first != next_expected_) return *range;
  next_expected_ = range->end;
  ranges_.erase(range);
  return {0, next_expected_};
}

}  // namespace spindrift::sim
