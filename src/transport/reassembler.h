#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "wire/packet.h"

namespace spindrift::transport {

// Joins the pieces of packets that were cut before their path turned out to be narrower. A packet is always
// split alike, so the pieces of all its transmissions add up.
class Reassembler {
 public:
  // The packet's chunks, valid until the next call; empty while a piece is missing.
  ByteView add(const wire::Header& header, ByteView piece);

  // These packets have come, so what is left of one must not meet the next packet of its number.
  void forget(std::uint32_t first, std::uint32_t count) {
    for (const auto& slot : slots_) {
      if (slot->sequence - first < count) slot->present = 0;
    }
  }

 private:
  struct Slot {
    std::uint32_t sequence = 0;
    unsigned count = 0;
    unsigned present = 0;  // a bit for each piece; none when the slot is free
    std::size_t last_bytes = 0;
    std::array<std::byte, wire::kMaxPieces * wire::kPieceBytes> bytes;
  };

  Slot& slot_for(const wire::Header& header);

  std::vector<std::unique_ptr<Slot>> slots_;
  std::size_t evictions_ = 0;
};

}  // namespace spindrift::transport
