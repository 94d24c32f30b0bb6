#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/pool.h"
#include "transport/counters.h"
#include "transport/loss_detector.h"
#include "transport/nic_gate.h"
#include "transport/path_selector.h"
#include "transport/probe_budget.h"
#include "transport/remote_host.h"

namespace spindrift::transport {

// What the senders of one transport have in common.
struct SenderResources {
  SenderResources(const Config& settings, std::size_t packet_bytes, std::uint64_t seed)
      : config(settings),
        random(seed),
        parcels(packet_bytes, settings.memory),
        packets(settings.memory),
        send_buffer(settings.send_pages) {}

  bool wants_send_buffer() const {
    return has_few_peers && config.send_pages != nullptr &&
           (config.local_host == nullptr || config.local_host->sends_in_place());
  }

  Config config;
  Random random;
  Counters counters;
  ProbeBudget probes;
  std::vector<NicGate> gates;  // by local rail
  ParcelPool parcels;
  Pool<SentPacket> packets;
  SendBuffer send_buffer;
  bool has_few_peers = true;                // so that a send buffer is worth its memory
  std::size_t copied_fragments = 0;         // in it, and not yet acknowledged
  std::vector<link::Loan*> finished_loans;  // for the transport to return
};

class Rail;

// The data packets of one burst.
struct BurstPlan {
  void add(SentPacket& train) {
    all_trains[train_count++] = &train;
    packets += train.count;
  }
  std::span<SentPacket* const> trains() const { return {all_trains.data(), train_count}; }
  SentPacket& first() const { return *all_trains[0]; }
  SentPacket& last() const { return *all_trains[train_count - 1]; }

  Rail* rail = nullptr;
  Path path = 0;
  std::uint8_t queue = 0;
  std::uint8_t patience = 0;
  std::uint16_t flags = 0;  // for each packet
  bool ack_now = false;     // for the last
  std::size_t most_bytes = 0;
  SendBuffer::Room room;      // to lay it out in
  bool copies_loans = false;  // that copy replaces the fragments of those loans that allow it
  std::size_t packets = 0;
  std::size_t train_count = 0;
  std::array<SentPacket*, Burst::kMaxPackets> all_trains;
};

struct AckTimes {
  Nanos arrived_at = 0;
  bool timed = true;
  Nanos return_delay_ns = 0;  // beyond the least
  Nanos unread_ns = 0;
};

// What is in flight to one peer on one pair of interfaces, and what that has taught us about their paths.
class Rail {
 public:
  Rail(SenderResources& resources, const Route& route, HostRail& host);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail();

  const Route& route() const { return route_; }
  PathSelector& paths() { return paths_; }
  ReturnPathMonitor& return_paths() { return return_paths_; }
  HostRail& host() const { return host_; }
  const DelayEstimator& delay() const { return host_.delay(); }
  LossDetector& loss() { return loss_; }
  std::size_t in_flight_bytes() const { return in_flight_bytes_; }
  // The part of the window that is in use.
  double load() const {
    return static_cast<double>(host_.in_flight_bytes()) /
           static_cast<double>(host_.controller().window_bytes());
  }

  // `urgent`: even if the window is full.
  bool may_send(Nanos now, bool urgent);
  // Whether this peer alone has a window in flight, so that it need not wait for others.
  bool fills_window() const { return !host_.has_room_beside(in_flight_bytes_); }

  // The packet that a probe is due for, or null. The probe is then no longer due.
  SentPacket* take_probe();
  // An empty packet in flight, which can ask again.
  SentPacket* empty_packet() const;
  // `packet` is the silent one, or an empty one that asks after it.
  void plan_probe(Nanos now, const SentPacket& silent, SentPacket& packet, BurstPlan& plan);
  bool was_overtaken(const SentPacket& packet) const {
    return loss_.judge(packet) != LossDetector::Verdict::kUnknown;
  }
  // Returns the bytes that it added to the flight.
  std::size_t launch(Nanos now, BurstPlan& plan);

  // An ACK has come on this rail. Returns how long it waited on its way.
  Nanos time_ack(const wire::Header& header, const wire::AckHeader& ack, Nanos arrived_at);
  void handle_receipt(SentPacket& packet, const wire::Receipt& receipt, const AckTimes& times);
  void note_acknowledged(SentPacket& packet, Nanos now);
  // After the packets of one ACK, which says nothing of those from `horizon` on.
  void judge_flight(Nanos now, std::uint32_t horizon, IntrusiveList<SentPacket>& lost);
  void evacuate(Nanos now, IntrusiveList<SentPacket>& lost);

  Nanos deadline() const;
  // The length of the silence that has run out, or zero. It calls for a probe unless the packet is still
  // here.
  Nanos handle_timeout(Nanos read_up_to, Nanos now);
  bool probe_due() const { return probe_due_; }

  int probes_in_a_row() const { return probes_in_a_row_; }
  Nanos silent_since() const { return silent_since_; }  // of the first of them
  Nanos answered_at() const { return answered_at_; }
  // Bursts of large packets that were sent again since one as large as their largest was acknowledged.
  std::uint32_t fruitless_repeats() const { return fruitless_repeats_; }
  void note_pong(Nanos now) { answered_at_ = now; }

 private:
  void judge_probe(const SentPacket& packet, const wire::Receipt& receipt, Nanos now);
  void judge_path(const SentPacket& packet, Nanos rtt_ns, bool marked, Nanos now);
  void leave_flight(SentPacket& packet);
  void set_parked(bool parked);
  [[gnu::noinline]] void blame(Path path, Nanos now);

  SenderResources& resources_;
  HostRail& host_;
  Route route_;
  LossDetector loss_;
  PathSelector paths_;
  ReturnPathMonitor return_paths_;
  ReturnDelay return_delay_;

  IntrusiveList<SentPacket> in_flight_;  // oldest transmission first
  std::size_t in_flight_bytes_ = 0;
  std::uint64_t transmissions_ = 0;
  Nanos answered_at_ = 0;
  Nanos silent_since_ = 0;
  Nanos resume_at_ = kNever;  // when the pace or the NIC lets it send
  int probes_in_a_row_ = 0;
  std::uint32_t fruitless_repeats_ = 0;
  std::uint16_t repeated_bytes_ = 0;  // the largest packet among them
  bool parked_ = false;    // the peer is silent, so its bytes leave the host's window to the others
  bool was_held_ = false;  // by our own host, when a probe was last due
  bool probe_due_ = false;
};

}  // namespace spindrift::transport
