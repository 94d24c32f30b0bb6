#include "transport/send_queue.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::size_t kBulkCutBytes = 128;  // whole cache lines, in pairs, land in one piece

std::size_t chunk_overhead(std::size_t header_bytes, std::uint64_t offset, bool whole) {
  return sizeof(wire::ChunkHeader) + wire::offset_width(offset, whole) + header_bytes;
}

}  // namespace

SendQueue::~SendQueue() {
  while (!ordered_.empty()) {  // the lenders of its loans may be gone
    if (Parcel* parcel = ordered_.pop_front().parcel) parcels_.destroy(*parcel);
  }
}

void SendQueue::add_copy(ByteView header, const link::Payload& payload, std::size_t room_bytes) {
  const std::size_t whole_bytes = chunk_overhead(header.size(), 0, true) + payload.size();
  if (payload.size() <= link::kMaxUncutBytes) {
    append(parcel_with_room(whole_bytes, room_bytes), header, payload, 0, true);
    return;
  }
  // Parcels are filled to the brim, since only equal packets can share a segmented send.
  const std::size_t overhead = chunk_overhead(header.size(), 0, false);
  for (std::uint64_t offset = 0; offset < payload.size();) {
    Parcel& parcel = parcel_with_room(overhead + 1, room_bytes);
    const std::size_t bytes = std::min(payload.size() - offset, room_bytes - parcel.used_bytes - overhead);
    append(parcel, header, payload.slice(offset, bytes), offset, bytes == payload.size());
    offset += bytes;
  }
}

Parcel& SendQueue::parcel_with_room(std::size_t wanted_bytes, std::size_t room_bytes) {
  Parcel* last = ordered_.empty() ? nullptr : ordered_.back().parcel;
  if (last != nullptr && last->used_bytes + wanted_bytes <= room_bytes) return *last;
  return *ordered_.push_back({.parcel = &parcels_.create()}).parcel;
}

void SendQueue::append(Parcel& parcel, ByteView header, const link::Payload& part, std::uint64_t offset,
                       bool whole) {
  ByteWriter writer(
      {parcel.bytes() + parcel.used_bytes, chunk_overhead(header.size(), offset, whole) + part.size()});
  wire::write_chunk_start(writer, header, offset, whole, part.size());
  part.copy_to(writer.reserve(part.size()).data());
  parcel.used_bytes += writer.written().size();
  copied_bytes_ += writer.written().size();
}

void SendQueue::add_loan(link::Loan& loan) {
  loan.cut_bytes = 0;
  loan.open_fragments = 1;  // stands for the uncut rest, so that the loan is not returned early
  (loan.bulk ? bulk_ : ordered_).push_back({.loan = &loan});
  ++loans_;
  lent_bytes_ += loan.payload.size();
}

SendQueue::Lane SendQueue::next_lane() {
  const bool bulk = ordered_.empty() || (!bulk_.empty() && last_lane_ == Lane::kOrdered);
  return last_lane_ = bulk ? Lane::kBulk : Lane::kOrdered;
}

Body SendQueue::peek(Lane lane, std::size_t room_bytes) const {
  const Item& item = (lane == Lane::kBulk ? bulk_ : ordered_)[0];
  if (item.parcel != nullptr) {
    return {.parcel = item.parcel, .wire_bytes = static_cast<std::uint16_t>(item.parcel->used_bytes)};
  }
  link::Loan& loan = *item.loan;
  const std::uint64_t offset = loan.offset + loan.cut_bytes;
  std::size_t most = room_bytes - chunk_overhead(loan.header_bytes, offset, false);
  if (loan.bulk) most -= most % kBulkCutBytes;
  const std::size_t bytes = std::min(most, loan.payload.size() - loan.cut_bytes);
  const std::size_t overhead = chunk_overhead(loan.header_bytes, offset, loan.is_whole(bytes));
  return {.loan = &loan,
          .offset = loan.cut_bytes,
          .payload_bytes = static_cast<std::uint16_t>(bytes),
          .wire_bytes = static_cast<std::uint16_t>(overhead + bytes)};
}

std::size_t SendQueue::train_length(const Body& body) {
  if (body.payload_bytes == 0) return 1;
  const std::uint64_t count = (body.loan->payload.size() - body.offset) / body.payload_bytes;
  // Beyond 4 GiB, offsets take more room.
  const std::uint64_t offset = body.loan->offset + body.offset;
  return offset > UINT32_MAX ? count : std::min(count, (UINT32_MAX - offset) / body.payload_bytes + 1);
}

void SendQueue::pop(Lane lane, const Body& body, std::size_t count) {
  const std::uint64_t bytes = count * body.payload_bytes;
  lent_bytes_ -= bytes;
  if (body.parcel != nullptr) {
    copied_bytes_ -= body.wire_bytes;
  } else if (body.loan->cut_bytes += bytes; body.loan->cut_bytes < body.loan->payload.size()) {
    ++body.loan->open_fragments;
    return;
  } else {
    --loans_;
  }
  (lane == Lane::kBulk ? bulk_ : ordered_).pop_front();
}

link::Loan* SendQueue::abandon_next_loan() {
  while (!empty()) {
    const Item item = (ordered_.empty() ? bulk_ : ordered_).pop_front();
    if (item.loan != nullptr) {
      --loans_;
      lent_bytes_ -= item.loan->payload.size() - item.loan->cut_bytes;
      return item.loan;
    }
    copied_bytes_ -= item.parcel->used_bytes;
    parcels_.destroy(*item.parcel);
  }
  return nullptr;
}

}  // namespace spindrift::transport
