#pragma once

#include <cstdint>

#include "transport/ack_policy.h"
#include "transport/rail_set.h"
#include "transport/send_queue.h"
#include "transport/unacknowledged.h"

namespace spindrift::transport {

// What a packet to one peer may be.
struct PacketShape {
  std::size_t most_bytes = 0;
  std::size_t overhead_bytes = 0;  // of the header, the hello and the trailer
  std::uint16_t protection = 0;

  std::size_t room_bytes() const { return most_bytes - overhead_bytes; }
};

// Gets one peer's queued records acknowledged: what to send next, and what has arrived.
class Sender {
 public:
  // All that outlasts a pause.
  struct Position {
    std::uint32_t next_sequence = 0;
    std::uint16_t needless_repairs = 0;  // this and the rest as last reported by the peer
    std::uint16_t direct_kib = 0;
    std::uint32_t credit_bytes = 0;
  };

  // `turn` is the peer's place in the line for its host's windows.
  Sender(SenderResources& resources, RailSet& rails, RemoteHost& host, RemoteHost::Turn& turn,
         Position position);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;

  SendQueue& queue() { return queue_; }
  const SendQueue& queue() const { return queue_; }
  Position position() const {
    Position position = position_;
    position.next_sequence = unacknowledged_.end();
    return position;
  }
  bool idle() const { return unacknowledged_.empty() && queue_.empty(); }
  bool has_repairs() const { return probes_due_ || !lost_.empty(); }
  bool has_work() const { return has_repairs() || !queue_.empty(); }

  // What could leave in the round trip after its turn comes. It is less behind a long queue.
  std::uint64_t round_trip_room_bytes() const;

  // False when there is nothing to send, or no leave to. A body that the shape has no room for, since it was
  // cut earlier, is planned alone.
  bool plan_burst(Nanos now, const PacketShape& shape, BurstPlan& plan);
  // The burst has been written into the plan's room.
  void on_laid_out(const BurstPlan& plan, const PacketShape& shape, const Burst& burst);

  // False when it acknowledges what was never sent.
  bool handle_ack(const wire::Ack& ack, const AckTimes& times);

  Nanos deadline() const;
  // False when the first gap has stayed open for too long.
  bool handle_timeout(Nanos read_up_to, Nanos now);

  // Drops everything; the loans go to `finished_loans`.
  void abandon();

 private:
  [[gnu::noinline]] bool plan_probe(Nanos now, BurstPlan& plan);
  void request_ack(BurstPlan& plan, std::size_t bytes, bool repairs);
  std::size_t credit_limit_bytes() const;
  Rail* rail_with_room(Nanos now);
  std::size_t burst_limit_bytes(Rail& rail) const;
  std::uint8_t choose_queue(const BurstPlan& plan);
  [[gnu::noinline]] void plan_repairs(const PacketShape& shape, BurstPlan& plan);
  void plan_new_packets(const PacketShape& shape, BurstPlan& plan);
  void part_last_packet(BurstPlan& plan);
  [[gnu::noinline]] void plan_room(Nanos now, const PacketShape& shape, BurstPlan& plan);

  void handle_advice(const wire::AckHeader& ack);
  // Returns the first sequence number of which the ACK says nothing.
  std::uint32_t acknowledge_all(const wire::Ack& ack, Nanos now);
  void acknowledge(std::uint32_t sequence, std::uint32_t end, Nanos now);

  SenderResources& resources_;
  RailSet& rails_;
  RemoteHost& host_;
  RemoteHost::Turn& turn_;
  Position position_;
  SendQueue queue_;
  IntrusiveList<SentPacket> lost_;
  Unacknowledged unacknowledged_;
  AckRequests ack_requests_;
  std::uint32_t asked_sequence_;  // the latest that asked for an ACK at once
  Nanos probed_at_ = 0;
  Nanos stalled_ns_ =
      0;  // a sum of probe intervals, which unlike the clock stands still while we are stopped
  bool probes_due_ = false;  // on some rail, perhaps
  std::uint8_t spill_queue_;
  std::uint32_t spilled_bytes_ = 0;  // into that queue
};

}  // namespace spindrift::transport
