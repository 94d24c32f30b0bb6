#pragma once

#include <array>
#include <cstdint>

#include "base/intrusive_list.h"
#include "base/nanos.h"
#include "link/carrier.h"
#include "transport/path_selector.h"
#include "wire/packet.h"

namespace spindrift::transport {

// The chunks of one packet, encoded, for records that were sent by copy.
struct Parcel {
  std::size_t used_bytes = 0;
  std::array<std::byte, wire::kMaxPacketBytes - sizeof(wire::Header)> bytes;
};

// What follows a packet's transport sections: a parcel, or one fragment of a loan.
struct Body {
  Parcel* parcel = nullptr;
  link::Loan* loan = nullptr;
  std::uint64_t offset = 0;         // within the loan
  std::uint16_t payload_bytes = 0;  // of the loan
  std::uint16_t wire_bytes = 0;
};

// Kept until it is acknowledged. Its hook is in the list of those in flight, or of those to repair.
struct SentPacket : ListHook<> {
  Body body;
  std::uint32_t sequence = 0;
  std::uint32_t attempts = 0;
  Nanos first_sent_at = 0;

  // Of the latest transmission.
  std::uint8_t rail = 0;
  Path path = 0;
  bool in_flight = false;
  bool ends_burst = false;
  bool probe = false;
  Path probed_path = 0;  // where it was when a probe gave up on it
  Nanos sent_at = 0;
  std::uint64_t order = 0;  // among all transmissions on its rail

  // Against the window. A socket buffer spends about a kilobyte on the smallest packet.
  std::size_t charge_bytes() const {
    return std::max<std::size_t>(body.wire_bytes + sizeof(wire::Header), kKiB);
  }
};

}  // namespace spindrift::transport
