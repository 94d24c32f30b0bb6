#pragma once

#include <cstdint>
#include <list>

#include "transport/peer.h"

namespace spindrift::transport {

// A packet to an endpoint that is not, or no longer, an active peer.
struct Notice {
  Peer peer;
  Route route;
  std::uint16_t flags = 0;
};

// The peers that we gave up on, and that may be alive. Each is told so when it is heard from. One for which
// we dropped data is also told unasked, since it may wait for that in silence.
class DisownedPeers {
 public:
  explicit DisownedPeers(const Config& config) : config_(config) {}

  // From now on nothing else may be sent to it, since its nonces are used here.
  void add(const Peer& peer, const Address& address, bool dropped_data, Nanos now);

  // Whether it was given up before any of its packets came.
  bool has_unpaired(const Address& address) const;
  // Queues a reset if the packet is from one of them.
  void answer(const wire::Packet& packet, const Address& own, Ring<Notice>& notices);

  Nanos deadline() const { return due_at_; }
  void handle_timeout(Nanos now, const Address& own, Ring<Notice>& notices);

 private:
  struct Entry {
    Peer peer;
    Address address;
    bool dropped_data = false;
    int reminders = 0;
    Nanos interval_ns = 0;
    Nanos due_at = kNever;
  };

  void tell(Entry& entry, std::size_t rail, const Address& own, Ring<Notice>& notices);

  const Config& config_;
  std::list<Entry> entries_;  // oldest first
  Nanos due_at_ = kNever;
};

}  // namespace spindrift::transport
