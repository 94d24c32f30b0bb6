#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/pool.h"
#include "base/ring.h"
#include "transport/congestion_window.h"
#include "transport/counters.h"
#include "transport/loss_detector.h"
#include "transport/path_selector.h"
#include "transport/send_queue.h"

namespace spindrift::transport {

// What the senders of one transport have in common.
struct SenderResources {
  SenderResources(const Config& settings, std::uint64_t seed)
      : config(settings), random(seed), parcels(settings.memory), packets(settings.memory) {}

  Config config;
  Random random;
  Counters counters;
  Pool<Parcel> parcels;
  Pool<SentPacket> packets;
  std::vector<link::Loan*> finished_loans;  // for the transport to return
};

// The data packets of one burst.
struct BurstPlan {
  Path path = 0;
  std::uint16_t flags = 0;  // for each packet
  bool ack_now = false;     // for the last
  std::size_t most_bytes = 0;
  std::size_t count = 0;
  std::array<SentPacket*, Burst::kMaxPackets> packets;
};

// Gets one peer's queued records acknowledged: what to send next, when, and on which path.
class Sender {
 public:
  // All that outlasts a pause.
  struct Position {
    std::uint32_t next_sequence = 0;
    std::uint16_t needless_repairs = 0;  // as last reported by the peer
  };

  Sender(SenderResources& resources, Position position, std::size_t packet_bytes);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  SendQueue& queue() { return queue_; }
  const SendQueue& queue() const { return queue_; }
  PathSelector& paths() { return paths_; }
  const DelayEstimator& delay() const { return delay_; }
  const CongestionWindow& window() const { return window_; }
  Position position() const { return position_; }
  bool idle() const { return unacknowledged_.empty() && queue_.empty(); }
  bool has_repairs() const { return probe_due_ || !lost_.empty(); }
  bool has_work() const { return has_repairs() || !queue_.empty(); }

  // False when there is nothing to send, or no leave to. `header_bytes` precede each body.
  bool plan_burst(Nanos now, std::size_t header_bytes, BurstPlan& plan);

  // False when it acknowledges what was never sent.
  bool handle_ack(const wire::Ack& ack, const Datagram& carrier);

  Nanos deadline() const;
  // False when the peer has been silent for too long.
  bool handle_timeout(Nanos read_up_to, Nanos now);

  // Drops everything; the loans go to `finished_loans`.
  void abandon();

 private:
  bool may_send(Nanos now);
  void plan_repairs(std::size_t header_bytes, BurstPlan& plan);
  void plan_new_packets(std::size_t header_bytes, BurstPlan& plan);
  void launch(Nanos now, BurstPlan& plan);

  std::uint32_t first_unacknowledged() const {
    return position_.next_sequence - static_cast<std::uint32_t>(unacknowledged_.size());
  }
  SentPacket* find(std::uint32_t sequence);
  void handle_receipt(const wire::Receipt& receipt, Nanos arrived_at, bool timed);
  void judge_path(const SentPacket& packet, Nanos rtt_ns, bool marked, Nanos now);
  void acknowledge(std::uint32_t sequence, Nanos now);
  void detect_losses(Nanos now);
  void leave_flight(SentPacket& packet);
  void blame(Path path, Nanos now);
  void release(SentPacket& packet);

  SenderResources& resources_;
  std::size_t packet_bytes_;
  Position position_;
  SendQueue queue_;
  DelayEstimator delay_;
  CongestionWindow window_;
  LossDetector loss_;
  PathSelector paths_;

  Ring<SentPacket*> unacknowledged_;     // by sequence number, up to the next; null once acknowledged
  IntrusiveList<SentPacket> in_flight_;  // oldest transmission first
  IntrusiveList<SentPacket> lost_;
  std::size_t in_flight_bytes_ = 0;
  std::size_t bytes_since_ack_request_ = 0;
  std::uint64_t transmissions_ = 0;
  Nanos paced_until_ = 0;
  Nanos idle_since_ = 0;
  Nanos silence_ns_ = 0;  // unlike the clock, it stands still while we are stopped
  bool waits_for_pace_ = false;
  bool probe_due_ = false;
  bool round_over_ = false;
  bool loan_awaits_ack_ = false;  // one was sent since we last asked for an ACK
};

}  // namespace spindrift::transport
