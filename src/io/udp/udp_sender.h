#pragma once

#include <memory>
#include <vector>

#include "base/counters.h"
#include "base/packets.h"
#include "io/udp/path_sockets.h"
#include "io/udp/socket.h"

namespace spindrift::io {

// Puts bursts on the wire, each with one system call.
class UdpSender {
 public:
  // One set of sockets for each rail.
  UdpSender(std::vector<std::shared_ptr<PathSockets>> rails, bool offload);

  // That every rail has.
  std::size_t paths() const;
  bool segments() const { return segments_; }

  // Zero, or the errno of a failure that a resend is unlikely to cure. A full queue or an oversized packet is
  // only counted: to the
  // transport it is loss like any other.
  int send(const Burst& burst);

  void report(CounterSink& sink) const;

 private:
  int send_small(const Burst& burst);
  int send_gathered(const Burst& burst);
  int send_each(const Burst& burst);
  template <typename Send>
  int send_on_path(const Burst& burst, Send&& send) {
    return (*rails_[burst.rail()])[burst.path()].send_to(burst.destination(), send) < 0 ? errno : 0;
  }

  std::vector<std::shared_ptr<PathSockets>> rails_;
  bool segments_;
  std::vector<std::byte> joined_ = std::vector<std::byte>(Burst::kMaxBytes);
  std::uint64_t sends_ = 0;
  std::uint64_t segmented_sends_ = 0;
  std::uint64_t failed_sends_ = 0;
};

}  // namespace spindrift::io
