#pragma once

#include "base/packets.h"
#include "transport/peer.h"

namespace spindrift::transport {

// Turns what a peer's sender and receiver have to say into the bytes of a burst.
class PacketWriter {
 public:
  PacketWriter(const Address& own, CreditLedger& ledger) : own_(wire::encode_address(own)), ledger_(ledger) {}

  // An owed ACK rides on the last packet if it fits.
  void write_data(ActivePeer& active, const BurstPlan& plan, Nanos now, Burst& burst);
  void write_ack(ActivePeer& active, Nanos now, Burst& burst);

  // From now on each ACK says that this endpoint is closing.
  void announce_closing() { ack_flags_ |= wire::kClosing; }

 private:
  void write_sections(ActivePeer& active, wire::Header header, Nanos now, ByteWriter& writer);

  wire::EncodedAddress own_;
  CreditLedger& ledger_;
  std::uint16_t ack_flags_ = wire::kHasAck;
};

}  // namespace spindrift::transport
