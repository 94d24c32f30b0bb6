#pragma once

#include <cstdint>

#include "base/timer_heap.h"
#include "transport/credit_ledger.h"
#include "transport/receiver.h"
#include "transport/sender.h"

namespace spindrift::transport {

struct ActivePeer;

// What is kept of every peer that has been in contact.
struct Peer {
  link::PeerId id = 0;
  std::uint16_t packet_bytes = 0;
  bool knows_us = false;  // until it does, our packets carry a hello
  bool failed = false;
  Locator locator;
  std::uint64_t incarnation = 0;
  std::uint64_t our_pairing = 0;
  std::uint64_t its_pairing = 0;   // zero until its hello has come
  Sender::Position send_position;  // these two are current only while it is not active
  Receiver::Position receive_position;
  ActivePeer* active = nullptr;

  std::size_t header_bytes() const { return sizeof(wire::Header) + (knows_us ? 0 : sizeof(wire::Hello)); }
};

// Held only while there is traffic. Its hook is in the list of peers to serve, or of those whose small
// messages are held back for packing.
struct ActivePeer : ListHook<>, Timer {
  ActivePeer(Peer& known, SenderResources& resources)
      : peer(known),
        sender(resources, known.send_position, known.packet_bytes),
        receiver(resources.config, known.receive_position) {}

  bool must_ack(Nanos now) const { return receiver.ack_due_at() <= now || ack_copies_owed > 0; }
  bool idle() const { return sender.idle() && !receiver.has_gaps() && !receiver.owes_ack() && !linked(); }

  Peer& peer;
  Nanos used_at = 0;

  // A run is small sends that follow each other closely, with no poll between them.
  std::uint32_t run_epoch = 0;
  std::uint32_t run_length = 0;
  Nanos run_extended_at = 0;
  std::size_t hold_limit_bytes = 0;
  bool held = false;
  bool released = false;  // what was held goes with the next burst

  bool ack_missed_ride = false;
  std::uint8_t ack_copies_owed = 0;  // of an ACK that matters, each on another path
  ReturnPathMonitor return_paths;
  CreditLedger::Claim claim;
  Sender sender;
  Receiver receiver;
};

}  // namespace spindrift::transport
