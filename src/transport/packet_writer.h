#pragma once

#include "base/packets.h"
#include "transport/disowned_peers.h"
#include "transport/peer.h"

namespace spindrift::transport {

// Turns what a peer's sender and receiver have to say into the bytes of a burst.
class PacketWriter {
 public:
  PacketWriter(const Address& own, BufferShares& shares, PacketGuard& guard, std::size_t paths)
      : own_(wire::encode_address(own)), paths_(paths), shares_(shares), guard_(guard) {}

  // An owed ACK rides on the last packet, or behind it, if it fits.
  void write_data(ActivePeer& active, const BurstPlan& plan, Nanos now, Burst& burst);
  [[gnu::noinline]] void write_ack(ActivePeer& active, Nanos now, Burst& burst);
  [[gnu::cold, gnu::noinline]] void write_signal(ActivePeer& active, const Signal& signal, Burst& burst);
  [[gnu::cold, gnu::noinline]] void write_notice(Notice& notice, Path path, Burst& burst);

  // From now on, to say that this endpoint is closing.
  void add_to_acks(std::uint16_t flags) { ack_flags_ |= flags; }

 private:
  void aim(Burst& burst, const Peer& peer, const Route& route, Path path) const;
  void write_packets(ActivePeer& active, const BurstPlan& plan, Nanos now, Burst& burst);
  [[gnu::cold, gnu::noinline]] void write_pieces(ActivePeer& active, const BurstPlan& plan, Burst& burst);
  [[gnu::noinline]] void add_ack(ActivePeer& active, Rail& rail, Path path, Nanos now, Burst& burst);
  void write_sections(ActivePeer& active, Rail& rail, wire::Header header, Nanos now, ByteWriter& writer);
  void write_start(const Peer& peer, const Route& route, wire::Header header, ByteWriter& writer);
  void protect(Peer& peer, Session* session, Burst& burst);

  wire::EncodedAddress own_;
  std::size_t paths_;
  BufferShares& shares_;
  PacketGuard& guard_;
  std::uint16_t ack_flags_ = wire::kHasAck;
};

}  // namespace spindrift::transport
