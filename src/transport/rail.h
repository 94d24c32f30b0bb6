#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/pool.h"
#include "transport/congestion_window.h"
#include "transport/counters.h"
#include "transport/loss_detector.h"
#include "transport/path_selector.h"
#include "transport/route.h"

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

class Rail;

// The data packets of one burst.
struct BurstPlan {
  Rail* rail = nullptr;
  Path path = 0;
  std::uint16_t flags = 0;  // for each packet
  bool ack_now = false;     // for the last
  std::size_t most_bytes = 0;
  std::size_t count = 0;
  std::array<SentPacket*, Burst::kMaxPackets> packets;
};

// What is in flight to one peer on one pair of interfaces, and what that has taught us about their paths.
class Rail {
 public:
  Rail(SenderResources& resources, const Route& route, std::size_t packet_bytes);

  const Route& route() const { return route_; }
  PathSelector& paths() { return paths_; }
  ReturnPathMonitor& return_paths() { return return_paths_; }
  const DelayEstimator& delay() const { return delay_; }
  CongestionWindow& window() { return window_; }
  const CongestionWindow& window() const { return window_; }
  LossDetector& loss() { return loss_; }
  // The part of the window that is in use.
  double load() const {
    return static_cast<double>(in_flight_bytes_) / static_cast<double>(window_.limit_bytes());
  }

  // Nothing has been unacknowledged for this long, and now there is more to send.
  void resume(Nanos now, Nanos pause_ns);
  // `urgent`: even if the window is full.
  bool may_send(Nanos now, bool urgent);
  // False when nothing is in flight any more.
  bool plan_probe(Nanos now, BurstPlan& plan);
  void launch(Nanos now, BurstPlan& plan);

  void handle_receipt(SentPacket& packet, const wire::Receipt& receipt, const Datagram& carrier);
  void note_acknowledged(SentPacket& packet, Nanos now);
  // After the packets of one ACK.
  void judge_flight(Nanos now, IntrusiveList<SentPacket>& lost);
  void evacuate(Nanos now, IntrusiveList<SentPacket>& lost);

  Nanos deadline() const;
  // The length of the silence that now calls for a probe, or zero.
  Nanos handle_timeout(Nanos read_up_to, Nanos now);
  bool probe_due() const { return probe_due_; }

  int probes_in_a_row() const { return probes_in_a_row_; }
  Nanos silent_since() const { return silent_since_; }  // of the first of them
  Nanos answered_at() const { return answered_at_; }
  void note_pong(Nanos now) { answered_at_ = now; }

 private:
  void judge_path(const SentPacket& packet, Nanos rtt_ns, bool marked, Nanos now);
  void leave_flight(SentPacket& packet);
  [[gnu::noinline]] void blame(Path path, Nanos now);

  SenderResources& resources_;
  Route route_;
  std::size_t packet_bytes_;
  DelayEstimator delay_;
  CongestionWindow window_;
  LossDetector loss_;
  PathSelector paths_;
  ReturnPathMonitor return_paths_;

  IntrusiveList<SentPacket> in_flight_;  // oldest transmission first
  std::size_t in_flight_bytes_ = 0;
  std::size_t bytes_since_ack_request_ = 0;
  std::uint64_t transmissions_ = 0;
  Nanos paced_until_ = 0;
  Nanos answered_at_ = 0;
  Nanos silent_since_ = 0;
  int probes_in_a_row_ = 0;
  bool waits_for_pace_ = false;
  bool probe_due_ = false;
  bool round_over_ = false;
};

}  // namespace spindrift::transport
