#pragma once

#include <algorithm>
#include <cstdint>

#include "base/intrusive_list.h"
#include "base/nanos.h"
#include "base/pool.h"
#include "link/carrier.h"
#include "transport/path_selector.h"
#include "transport/send_buffer.h"
#include "wire/packet.h"

namespace spindrift::transport {

// The chunks of one packet, encoded, for records that were sent by copy. They follow it in its block.
struct Parcel {
  std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }

  std::size_t used_bytes = 0;
};

class ParcelPool {
 public:
  ParcelPool(std::size_t packet_bytes, std::pmr::memory_resource* memory)
      : block_bytes_(sizeof(Parcel) + std::min(packet_bytes, wire::kMaxPacketBytes)),
        blocks_(block_bytes_, memory) {}

  Parcel& create() {
    in_use_bytes_ += block_bytes_;
    return *new (blocks_.acquire()) Parcel;
  }
  void destroy(Parcel& parcel) {
    in_use_bytes_ -= block_bytes_;
    blocks_.release(&parcel);
  }
  std::size_t in_use_bytes() const { return in_use_bytes_; }

 private:
  std::size_t block_bytes_;
  std::size_t in_use_bytes_ = 0;
  BlockPool blocks_;
};

// What follows a packet's transport sections: a parcel, one fragment of a loan, the send buffer's copy of
// such a fragment, or nothing.
struct Body {
  // Of the packet that comes so many later in a train.
  Body after(std::size_t packets) const {
    Body later = *this;
    later.offset += packets * payload_bytes;
    if (copy != nullptr) later.copy += packets * stride_bytes;
    return later;
  }

  Parcel* parcel = nullptr;
  link::Loan* loan = nullptr;
  const std::byte* copy = nullptr;
  std::uint64_t offset = 0;         // within the loan
  std::uint16_t payload_bytes = 0;  // of the loan
  std::uint16_t wire_bytes = 0;
  std::uint16_t stride_bytes = 0;  // from one copy to the next
};

// One packet, or a train: packets of one burst that carry equal fragments of a loan, one after the other.
// Most trains arrive whole, so they are kept as one until their packets' fates differ. A burst's last packet
// is never in a train.
struct SentPacketState {
  Body body;  // this, the sequence number and the order are those of the first
  std::uint32_t sequence = 0;
  std::uint32_t attempts = 0;
  Nanos first_sent_at = 0;
  SendBuffer::Block* block = nullptr;  // that its first transmission was laid out in
  bool host_may_hold_it = false;       // that transmission
  std::uint8_t count = 1;

  // Of the latest transmission.
  std::uint8_t rail = 0;
  Path path = 0;
  std::uint8_t queue = 0;
  bool in_flight = false;
  bool ends_burst = false;
  bool probe = false;
  Path probed_path = 0;  // where it was when a probe gave up on it
  Nanos sent_at = 0;
  std::uint64_t order = 0;  // among all transmissions on its rail

  // Against the window. A socket buffer spends about a kilobyte on the smallest packet.
  std::size_t charge_bytes_each() const {
    return std::max<std::size_t>(body.wire_bytes + sizeof(wire::Header), kKiB);
  }
  std::size_t charge_bytes() const { return count * charge_bytes_each(); }
};

// Its hook is in the list of those in flight, or of those to repair.
struct SentPacket : ListHook<>, SentPacketState {};

}  // namespace spindrift::transport
