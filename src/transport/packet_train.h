#pragma once

#include <cstdint>

#include "link/carrier.h"
#include "wire/packet.h"

namespace spindrift::transport {

// The packets that follow one in a joined datagram, and differ from it only in carrying the next sequence
// numbers and the next bytes of the same record. They are handled as one, which costs far less.
class PacketTrain final : link::RemoteBytes {
 public:
  // `leader` has been parsed from the start of `bytes`.
  PacketTrain(const wire::Packet& leader, ByteView bytes);

  std::uint32_t packets() const { return packets_; }
  link::Fragment fragment();

 private:
  bool read_into(const link::Payload& destination, std::uint64_t skipped_bytes) override;

  wire::Chunk chunk_;  // the leader's
  std::size_t packet_bytes_;
  std::uint32_t packets_ = 0;
};

}  // namespace spindrift::transport
