#include "transport/receiver.h"

#include <algorithm>

#include "base/serial.h"

namespace spindrift::transport {
namespace {

std::uint64_t bit_of(std::uint32_t sequence) { return std::uint64_t{1} << (sequence % 64); }

template <typename Field, typename Number>
Field saturated(Number number) {
  return static_cast<Field>(std::clamp<Number>(number, 0, std::numeric_limits<Field>::max()));
}

}  // namespace

void Receiver::start_at(Position position) {
  position_ = position;
  end_ = position.next_expected;
}

Receiver::Arrival Receiver::accept(const wire::Header& header, const Datagram& datagram, Nanos now) {
  const bool opens_gap = serial_distance(end_, header.sequence) > 0;
  const bool in_order = !opens_gap && !has_gaps();
  const Arrival arrival = mark_received(header.sequence);
  if (arrival == Arrival::kBeyondWindow) return arrival;
  if (arrival == Arrival::kDuplicate && !header.has(wire::kProbe)) ++position_.needless_repairs;
  if (arrival == Arrival::kDuplicate && header.has(wire::kProbe)) {
    if (owes_ack()) haste_.note_lateness(now - ack_due_at_);
    haste_.note_needless_probe();
  }
  note_receipt(header, datagram);

  // A new gap may be a loss, which the sender should hear of now.
  const bool ends_message =
      arrival != Arrival::kDuplicate && header.has(wire::kEndOfBurst) && !header.has(wire::kBacklog);
  const bool urgent = (ends_message && haste_.take()) || header.has(wire::kAckNow) ||
                      arrival == Arrival::kDuplicate || opens_gap || receipt_count_ >= wire::kMaxReceipts / 2;
  Nanos delay_ns = header.has(wire::kBacklog) ? config_.stream_ack_delay_ns : config_.ack_delay_ns;
  // The sender asks when it needs room, and while all comes in order it needs nothing else.
  if (header.has(wire::kBacklog) && in_order) delay_ns = config_.in_order_ack_delay_ns;
  ack_due_at_ = std::min(ack_due_at_, urgent ? now : now + delay_ns);
  return arrival;
}

bool Receiver::wants(std::uint32_t sequence) const {
  const std::uint32_t next = position_.next_expected;
  return serial_distance(next, sequence) >= 0 && sequence - (next & ~63U) < wire::kWindowPackets &&
         (received_[sequence / 64 % kWords] & bit_of(sequence)) == 0;
}

Receiver::Arrival Receiver::mark_received(std::uint32_t sequence) {
  std::uint32_t& next = position_.next_expected;
  const std::int32_t ahead = serial_distance(next, sequence);
  if (ahead < 0) return Arrival::kDuplicate;
  if (sequence - (next & ~63U) >= wire::kWindowPackets) return Arrival::kBeyondWindow;
  if (serial_distance(end_, sequence) >= 0) end_ = sequence + 1;
  if (ahead > 0) {
    if ((word_of(sequence) & bit_of(sequence)) != 0) return Arrival::kDuplicate;
    word_of(sequence) |= bit_of(sequence);
    return Arrival::kOutOfOrder;
  }
  for (++next; next != end_ && (word_of(next) & bit_of(next)) != 0; ++next) word_of(next) &= ~bit_of(next);
  return Arrival::kInOrder;
}

// One receipt for each burst: for its last packet, or for the latest that has come of it.
void Receiver::note_receipt(const wire::Header& header, const Datagram& datagram) {
  PendingReceipt* receipt = receipt_count_ > 0 ? &receipts_[receipt_count_ - 1] : nullptr;
  const bool continues = receipt != nullptr && !receipt->final && receipt->path == header.path;
  const bool marked = datagram.marked || (continues && receipt->marked);
  if (!continues && receipt_count_ < receipts_.size()) receipt = &receipts_[receipt_count_++];
  *receipt = {datagram.timed ? datagram.arrived_at : kNever,
              header.sequence,
              header.attempt,
              header.path,
              marked,
              header.has(wire::kEndOfBurst)};
}

std::size_t Receiver::bitmap_words() const {
  return has_gaps() ? (end_ - (position_.next_expected & ~63U) + 63) / 64 : 0;
}

std::size_t Receiver::ack_bytes() const {
  return sizeof(wire::AckHeader) + receipt_count_ * sizeof(wire::Receipt) +
         bitmap_words() * sizeof(std::uint64_t);
}

void Receiver::write_ack(ByteWriter& writer, Nanos now, std::size_t credit_bytes, std::size_t senders) {
  if (owes_ack()) haste_.note_lateness(now - ack_due_at_);
  const std::size_t words = bitmap_words();
  writer.write(wire::AckHeader{.next_expected = position_.next_expected,
                               .credit_bytes = saturated<std::uint32_t>(credit_bytes),
                               .clock_ns = static_cast<std::uint32_t>(now),
                               .senders = saturated<std::uint16_t>(senders),
                               .needless_repairs = position_.needless_repairs,
                               .receipts = static_cast<std::uint8_t>(receipt_count_),
                               .bitmap_words = static_cast<std::uint8_t>(words)});
  for (const PendingReceipt& receipt : std::span(receipts_).first(receipt_count_)) {
    writer.write(wire::Receipt{.sequence = receipt.sequence,
                               .held_ns = receipt.arrived_at == kNever
                                              ? UINT32_MAX
                                              : saturated<std::uint32_t>(now - receipt.arrived_at),
                               .attempt = receipt.attempt,
                               .marked = receipt.marked});
  }
  for (std::uint32_t word = 0; word < words; ++word)
    writer.write(word_of(position_.next_expected + 64 * word));
}

}  // namespace spindrift::transport
