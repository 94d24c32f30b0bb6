#pragma once

#include <cstdint>
#include <memory>

#include "base/timer_heap.h"
#include "transport/credit_ledger.h"
#include "transport/packet_guard.h"
#include "transport/reassembler.h"
#include "transport/receiver.h"
#include "transport/send_run.h"
#include "transport/sender.h"
#include "transport/size_search.h"

namespace spindrift::transport {

struct ActivePeer;

// What is kept of every peer that has been in contact.
struct Peer {
  link::PeerId id = 0;
  std::uint16_t packet_bytes = 0;
  std::uint16_t protection = 0;  // the flag for the trailer that packets carry, both ways
  bool knows_us = false;         // until it does, our packets carry a hello
  bool failed = false;
  std::uint8_t working_rails = 1;
  std::uint8_t narrowest_rail = 0;
  std::uint32_t its_forgotten = 0;  // from its challenge
  std::uint64_t incarnation = 0;
  std::uint64_t our_pairing = 0;
  std::uint64_t its_pairing = 0;  // zero until its hello has come
  std::uint64_t next_nonce = 0;
  // These three are current only while it is not active.
  Sender::Position send_position;
  Receiver::Position receive_position;
  std::uint64_t opened_end = 0;
  ActivePeer* active = nullptr;

  PacketShape shape() const {
    return {packet_bytes,
            sizeof(wire::Header) + (knows_us ? 0 : sizeof(wire::Hello)) + wire::trailer_bytes(protection)};
  }
};

inline std::uint16_t largest_packet_bytes(const Address& own, const Address& peer) {
  return std::min({own.max_packet_bytes, peer.max_packet_bytes, std::uint16_t{wire::kMaxPacketBytes}});
}

// Held only while there is traffic, or something waits for the peer. Its hook is in the list of peers to
// serve, or of those whose small messages are held back for packing.
struct ActivePeer : ListHook<>, Timer {
  ActivePeer(Peer& known, SenderResources& resources, const Address& own, const Address& address)
      : peer(known),
        signals(resources.config.paths, resources.random),
        rails(resources, signals, own, address, known.working_rails, known.packet_bytes),
        sender(resources, rails, known.send_position),
        receiver(resources.config, known.receive_position),
        size_search(signals, known.packet_bytes, largest_packet_bytes(own, address)),
        session(known.protection == wire::kSealed ? std::make_unique<Session>(known.opened_end) : nullptr) {}

  bool must_ack(Nanos now) const { return receiver.ack_due_at() <= now || ack_copies_owed > 0; }
  bool idle() const { return sender.idle() && !receiver.owes_ack() && !size_search.running() && !linked(); }

  Peer& peer;
  Nanos used_at = 0;

  // Whether it is still needed, and still alive, is reviewed at intervals.
  Nanos review_at = 0;
  Nanos silent_ns = 0;
  bool heard = false;    // since the last review
  bool doubted = false;  // something has waited for it since it was last heard

  SendRun run;
  bool held = false;
  bool released = false;  // what was held goes with the next burst

  bool ack_missed_ride = false;
  std::uint8_t ack_copies_owed = 0;  // of an ACK that matters, each on another path
  std::uint8_t ack_rail = 0;         // the one that data last came on
  std::uint32_t padding_token = 0;   // of the last padded packet that came
  CreditLedger::Claim claim;
  SignalQueue signals;
  RailSet rails;
  Sender sender;
  Receiver receiver;
  SizeSearch size_search;
  Reassembler reassembler;
  std::unique_ptr<Session> session;  // null without a key
};

}  // namespace spindrift::transport
