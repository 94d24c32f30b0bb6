#pragma once

#include <cstdint>
#include <memory>

#include "base/timer_heap.h"
#include "transport/arrival_tracker.h"
#include "transport/buffer_shares.h"
#include "transport/liveness.h"
#include "transport/packet_guard.h"
#include "transport/reassembler.h"
#include "transport/send_run.h"
#include "transport/sender.h"
#include "transport/size_search.h"

namespace spindrift::transport {

struct ActivePeer;

// What is kept of every peer that has been in contact.
struct Peer {
  link::PeerId id = 0;
  std::uint16_t protection = 0;  // the flag for the trailer that packets carry, both ways
  bool knows_us = false;         // until it does, our packets carry a hello
  bool failed = false;
  bool disowned = false;            // it failed because we gave up on it
  std::uint8_t heard_rails = 0;     // a bit for each
  std::uint32_t its_forgotten = 0;  // from its challenge
  std::uint64_t incarnation = 0;
  std::uint64_t our_pairing = 0;
  std::uint64_t its_pairing = 0;  // zero until its hello has come
  std::uint64_t next_nonce = 0;
  // These four are current only while it is not active.
  Sender::Position send_position;
  ArrivalTracker::Position receive_position;
  PathSelector::Memory path_memory;  // of the first rail in use
  std::uint64_t opened_end = 0;
  RemoteHost* host = nullptr;
  ActivePeer* active = nullptr;

  std::size_t overhead_bytes() const {
    return sizeof(wire::Header) + (knows_us ? 0 : sizeof(wire::Hello)) + wire::trailer_bytes(protection);
  }
  PacketShape shape() const { return {host->packet_bytes, overhead_bytes(), protection}; }
};

// Held only while there is traffic, or something waits for the peer. Its hook is in the list of peers to
// serve, or of those whose small messages are held back for packing.
struct ActivePeer : ListHook<>, Timer {
  ActivePeer(Peer& known, SenderResources& resources, const Address& own, const Address& address)
      : peer(known),
        signals(resources.config.paths, resources.random),
        rails(resources, signals, own, address, *known.host),
        sender(resources, rails, *known.host, turn, known.send_position),
        arrivals(known.receive_position),
        acks(resources.config),
        size_search(signals, rails, *known.host),
        session(known.protection == wire::kSealed ? std::make_unique<Session>(known.opened_end) : nullptr) {
    turn.peer = this;
  }

  bool idle() const { return sender.idle() && !acks.owed() && !size_search.running() && !linked(); }

  Peer& peer;
  Nanos used_at = 0;

  // Whether it is still needed, and still alive, is reviewed at intervals.
  Nanos review_at = 0;
  Liveness liveness;

  SendRun run;
  bool held = false;
  bool released = false;  // what was held goes with the next burst

  std::uint8_t ack_rail = 0;        // the one that data last came on
  std::uint32_t padding_token = 0;  // of the last padded packet that came
  BufferShares::Claim claim;
  RemoteHost::Turn turn;
  SignalQueue signals;
  RailSet rails;
  Sender sender;
  ArrivalTracker arrivals;
  AckPolicy acks;
  SizeSearch size_search;
  Reassembler reassembler;
  std::unique_ptr<Session> session;  // null without a key
};

}  // namespace spindrift::transport
