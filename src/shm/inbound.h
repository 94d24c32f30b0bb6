#pragma once

#include <cstdint>

#include "link/carrier.h"
#include "shm/channel.h"
#include "shm/context.h"
#include "shm/peer_memory.h"

namespace spindrift::shm {

// All that comes from one peer. Each field of the ring is read once and checked, since the peer can change
// it.
class Inbound {
 public:
  Inbound(Context& context, link::PeerId peer, Channel channel, PeerMemory memory);

  link::PeerId peer() const { return peer_; }
  Channel& channel() { return channel_; }

  bool ready() const { return next_mark().sequence == next_.sequence; }

  // Delivers a batch of records. False when one runs past the ring's end, so that no other can be found.
  bool deliver();

  // Delivers all that the writer left.
  void drain();

 private:
  enum class Access : std::uint8_t { kUnknown, kAllowed, kRefused };

  Mark next_mark() const {
    return mark_at(channel_.segment().at(next_.offset)).load(std::memory_order_acquire);
  }

  bool consume(const Mark& mark, std::byte* record);
  bool take(ByteView header, Offer& offer);
  bool may_read_peer();
  void count(const link::Fragment& fragment);

  Channel channel_;
  Position next_{kFirstSequence, kRingStart};
  Context& context_;
  link::PeerId peer_;
  PeerMemory memory_;
  Access access_;
};

}  // namespace spindrift::shm
