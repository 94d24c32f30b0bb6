#include "transport/arrival_tracker.h"

#include <algorithm>

#include "base/serial.h"

namespace spindrift::transport {

ArrivalTracker::Arrival ArrivalTracker::accept(const wire::Header& header, const Datagram& datagram) {
  Arrival arrival = Arrival::kInOrder;
  if (header.sequence == position_.next_expected && !has_gaps()) [[likely]] {
    ++position_.next_expected;
  } else {
    arrival = mark_out_of_turn(header.sequence);
    if (arrival == Arrival::kBeyondWindow) return arrival;
    if (arrival == Arrival::kDuplicate && !header.has(wire::kProbe)) ++position_.needless_repairs;
  }
  note_receipt(header, datagram, arrival == Arrival::kDuplicate);
  return arrival;
}

bool ArrivalTracker::accept_following(std::uint32_t sequence, std::uint32_t count) {
  const std::uint32_t last = sequence + count;
  const std::size_t index = index_after(sequence);
  const auto after = arrived_.begin() + static_cast<std::ptrdiff_t>(index);
  std::uint32_t& end = index == 0 ? position_.next_expected : std::prev(after)->end;
  if (end != sequence + 1 || !wants(last) || index_after(last) != index) return false;
  const bool joins_next = after != arrived_.end() && after->first == last + 1;
  end = joins_next ? after->end : last + 1;
  if (joins_next) arrived_.erase(after);
  receipts_[receipt_count_ - 1].sequence = last;
  return true;
}

std::size_t ArrivalTracker::index_after(std::uint32_t sequence) const {
  if (!has_gaps() || serial_distance(arrived_.back().first, sequence) >= 0) return arrived_.size();
  const auto after = std::ranges::partition_point(
      arrived_, [&](const Span& span) { return serial_distance(span.first, sequence) >= 0; });
  return static_cast<std::size_t>(after - arrived_.begin());
}

bool ArrivalTracker::wants(std::uint32_t sequence) const {
  if (sequence - position_.next_expected >= wire::kWindowPackets) return false;
  const std::size_t after = index_after(sequence);
  return after == 0 || serial_distance(arrived_[after - 1].end, sequence) >= 0;
}

ArrivalTracker::Arrival ArrivalTracker::mark_out_of_turn(std::uint32_t sequence) {
  if (!wants(sequence)) {
    const bool beyond =
        serial_distance(position_.next_expected, sequence) >= std::int64_t{wire::kWindowPackets};
    return beyond ? Arrival::kBeyondWindow : Arrival::kDuplicate;
  }
  const auto after = arrived_.begin() + static_cast<std::ptrdiff_t>(index_after(sequence));
  const bool is_first = after == arrived_.begin();
  std::uint32_t& end_before = is_first ? position_.next_expected : std::prev(after)->end;
  const bool joins_next = after != arrived_.end() && after->first == sequence + 1;
  if (end_before == sequence) {
    end_before = joins_next ? after->end : sequence + 1;
    if (joins_next) arrived_.erase(after);
    return is_first ? Arrival::kInOrder : Arrival::kOutOfOrder;
  }
  if (joins_next) {
    after->first = sequence;
    return Arrival::kOutOfOrder;
  }
  const bool is_last = after == arrived_.end();
  arrived_.insert(after, {sequence, sequence + 1});
  return is_last ? Arrival::kOpensGap : Arrival::kOutOfOrder;
}

// One receipt for each burst: for its last packet, or for the latest that has come of it.
void ArrivalTracker::note_receipt(const wire::Header& header, const Datagram& datagram, bool duplicate) {
  PendingReceipt* receipt = receipt_count_ > 0 ? &receipts_[receipt_count_ - 1] : nullptr;
  const bool continues = receipt != nullptr && !receipt->final && receipt->path == header.path;
  unsigned flags = datagram.marked ? wire::Receipt::kMarked : 0;
  if (continues) flags |= receipt->flags & wire::Receipt::kMarked;
  if (duplicate) flags |= wire::Receipt::kDuplicate | (receipt != nullptr ? wire::Receipt::kEarly : 0);
  if (!continues && receipt_count_ < receipts_.size()) receipt = &receipts_[receipt_count_++];
  *receipt = {datagram.timed ? datagram.arrived_at : kNever,
              header.sequence,
              header.attempt,
              header.path,
              static_cast<std::uint8_t>(flags),
              header.has(wire::kEndOfBurst)};
}

std::size_t ArrivalTracker::ack_bytes() const {
  return sizeof(wire::AckHeader) + receipt_count_ * sizeof(wire::Receipt) + runs() * sizeof(wire::Run);
}

void ArrivalTracker::write_ack(ByteWriter& writer, wire::AckHeader ack, Nanos now) const {
  ack.next_expected = position_.next_expected;
  ack.needless_repairs = position_.needless_repairs;
  ack.receipts = static_cast<std::uint8_t>(receipt_count_);
  ack.runs = static_cast<std::uint8_t>(runs());
  writer.write(ack);
  for (const PendingReceipt& receipt : std::span(receipts_).first(receipt_count_)) {
    const bool known = receipt.arrived_at != kNever;
    writer.write(
        wire::Receipt{.sequence = receipt.sequence,
                      .held_ns = known ? saturated<std::uint32_t>(now - receipt.arrived_at) : UINT32_MAX,
                      .attempt = receipt.attempt,
                      .flags = receipt.flags});
  }
  std::uint32_t end = position_.next_expected;
  for (const Span& span : std::span(arrived_).first(runs())) {
    writer.write(wire::Run{.missing = static_cast<std::uint16_t>(span.first - end),
                           .arrived = static_cast<std::uint16_t>(span.end - span.first)});
    end = span.end;
  }
}

}  // namespace spindrift::transport
