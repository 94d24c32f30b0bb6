#include "transport/reassembler.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxSlots = 16;

}  // namespace

ByteView Reassembler::add(const wire::Header& header, ByteView piece) {
  Slot& slot = slot_for(header);
  std::ranges::copy(piece, &slot.bytes[header.piece_index() * wire::kPieceBytes]);
  if (header.piece_index() + 1 == slot.count) slot.last_bytes = piece.size();
  slot.present |= 1U << header.piece_index();
  if (slot.present + 1 != 1U << slot.count) return {};
  slot.present = 0;
  return ByteView(slot.bytes).first((slot.count - 1) * wire::kPieceBytes + slot.last_bytes);
}

Reassembler::Slot& Reassembler::slot_for(const wire::Header& header) {
  Slot* free = nullptr;
  for (const auto& slot : slots_) {
    if (slot->present == 0) {
      free = slot.get();
    } else if (slot->sequence == header.sequence && slot->count == header.piece_count()) {
      return *slot;
    }
  }
  if (free == nullptr && slots_.size() < kMaxSlots)
    free = slots_.emplace_back(std::make_unique<Slot>()).get();
  Slot& slot = free != nullptr ? *free : *slots_[evictions_++ % kMaxSlots];
  slot.sequence = header.sequence;
  slot.count = header.piece_count();
  slot.present = 0;
  return slot;
}

}  // namespace spindrift::transport
