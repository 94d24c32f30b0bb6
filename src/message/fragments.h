#pragma once

// Checking and placing what a carrier delivers, and filling in what it is lent.

#include <algorithm>
#include <cstdint>

#include "base/prefetch.h"
#include "link/carrier.h"
#include "staging/stage.h"

namespace spindrift::message {

// Whether a carrier could have cut this fragment from a payload of that length.
inline bool is_part_of(const link::Fragment& fragment, std::uint64_t payload_bytes) {
  return fragment.offset <= payload_bytes && fragment.bytes <= payload_bytes - fragment.offset &&
         (fragment.bytes > 0 || payload_bytes == 0);
}

// Puts a fragment at its offset, and drops what lies beyond the destination's end. Returns how many of its
// bytes count as arrived: all, or none when the carrier lost them and will bring them again.
inline std::uint64_t place(const link::Fragment& fragment, const link::Payload& destination) {
  if (fragment.offset >= destination.size()) return fragment.bytes;
  const std::uint64_t fitting_bytes = std::min(fragment.bytes, destination.size() - fragment.offset);
  // The fragments that follow would each wait for their own cache misses.
  if (fragment.bytes < kShortCopyBytes &&
      kShortCopyBytes + fragment.bytes <= destination.size() - fragment.offset) {
    destination.slice(fragment.offset + kShortCopyBytes, fragment.bytes).for_each_piece([](ByteView piece) {
      prefetch(piece.data(), piece.size());
    });
  }
  return fragment.copy_to(destination.slice(fragment.offset, fitting_bytes)) ? fragment.bytes : 0;
}

// The same, for a destination that is device memory if it has a stage. Landings says when the bytes are
// there.
inline std::uint64_t place(const link::Fragment& fragment, const link::Payload& destination,
                           staging::Stage* stage) {
  if (stage == nullptr || fragment.offset >= destination.size()) [[likely]] {
    return place(fragment, destination);
  }
  const std::uint64_t fitting_bytes = std::min(fragment.bytes, destination.size() - fragment.offset);
  return stage->uploader().write(fragment, destination.slice(fragment.offset, fitting_bytes)) ? fragment.bytes
                                                                                              : 0;
}

inline void set_record(link::Loan& loan, ByteView header, const link::Payload& payload) {
  std::copy(header.begin(), header.end(), loan.header.begin());
  loan.header_bytes = static_cast<std::uint8_t>(header.size());
  loan.payload = payload;
}

}  // namespace spindrift::message
