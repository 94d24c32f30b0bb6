#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/intrusive_list.h"
#include "transport/controller.h"
#include "transport/delay_estimator.h"
#include "transport/loss_detector.h"
#include "transport/route.h"

namespace spindrift::transport {

// The way to one interface of a remote host, which all of that host's endpoints share.
class HostRail {
 public:
  HostRail(const Config& config, std::uint8_t local_rail, std::size_t packet_bytes)
      : config_(config),
        local_rail_(local_rail),
        packet_bytes_(packet_bytes),
        delay_(config.initial_rtt_ns),
        controller_(config, packet_bytes) {}

  DelayEstimator& delay() { return delay_; }
  Controller& controller() { return controller_; }
  LossDetector::Leeway& leeway() { return leeway_; }

  // Whether so much in flight leaves room for more.
  bool has_room_beside(std::size_t bytes) const {
    return bytes == 0 || bytes + packet_bytes_ / 2 <= controller_.window_bytes();
  }
  bool has_room() const { return has_room_beside(in_flight_bytes_); }
  std::size_t in_flight_bytes() const { return in_flight_bytes_; }
  Nanos paced_until() const { return paced_until_; }
  bool still_holds(Nanos sent_at) const {
    return config_.local_host != nullptr && config_.local_host->still_holds(local_rail_, sent_at);
  }

  // Before the window is consulted.
  void prepare(Nanos now);
  void on_sent(Nanos now, std::size_t bytes);
  void add_flight(std::size_t bytes) { in_flight_bytes_ += bytes; }
  void remove_flight(std::size_t bytes) { in_flight_bytes_ -= bytes; }
  void on_delivered(Nanos now, std::size_t bytes, Nanos sent_at) {
    controller_.on_delivered(bytes);
    round_over_ |= sent_at >= controller_.round_started_at();
    used_at_ = now;
  }
  // After the packets of one ACK.
  void end_round_if_over(Nanos now);

 private:
  const Config& config_;
  std::uint8_t local_rail_;
  bool round_over_ = false;
  std::size_t packet_bytes_;
  std::size_t in_flight_bytes_ = 0;  // without those to peers that have fallen silent
  Nanos paced_until_ = 0;
  Nanos used_at_ = 0;
  Nanos local_queue_until_ = 0;
  DelayEstimator delay_;
  Controller controller_;
  LossDetector::Leeway leeway_;
};

struct ActivePeer;

// What is known of a remote host. It is learnt once for all of that host's endpoints, and kept while any of
// them is.
struct RemoteHost {
  // A peer's place in the line for the host's windows.
  struct Turn : ListHook<> {
    ActivePeer* peer = nullptr;
  };

  bool has_flight() const;

  std::vector<HostRail> rails;
  IntrusiveList<Turn> waiting;
  std::uint16_t ceiling_bytes = 0;  // what the interfaces and the routes take
  std::uint16_t packet_bytes = 0;   // what the network does
  std::uint8_t working_rails = 1;
  std::uint8_t narrowest_rail = 0;
  bool searching_size = false;
  Nanos size_settled_at = 0;
  std::size_t peers = 0;
};

class HostTable {
 public:
  HostTable(const Config& config, const Address& own) : config_(config), own_(own) {}

  // Each acquire() takes one release().
  RemoteHost& acquire(const Address& peer);
  void release(const Address& peer);

 private:
  using Key = wire::EncodedAddress;

  static Key key_of(const Address& peer);

  const Config& config_;
  const Address& own_;
  std::map<Key, RemoteHost> hosts_;
};

}  // namespace spindrift::transport
