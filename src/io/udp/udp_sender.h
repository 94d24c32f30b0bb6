#pragma once

#include <poll.h>

#include <memory>
#include <vector>

#include "base/counters.h"
#include "base/packets.h"
#include "io/udp/copy_buffer.h"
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
  // Whether it sends a shared burst without a copy.
  bool splices() const { return segments_ && splice_attempts_left_ > 0; }

  // Zero, or the errno of a failure that a resend is unlikely to cure. An oversized packet is only counted:
  // to the transport it is loss like any other. A burst that meets a full send buffer waits here.
  int send(const Burst& burst, Nanos now);

  // While a burst waits, no other may be sent.
  bool blocked() const { return blocked_since_ != kNever; }
  void retry(Nanos now);
  void add_waits(std::vector<pollfd>& waits) const;

  // Whether a packet that was sent at that time has yet to leave this host.
  bool still_holds(std::uint8_t rail, Nanos sent_at) const;

  void report(CounterSink& sink) const;

 private:
  int send_somehow(const Burst& burst);
  [[gnu::cold, gnu::noinline]] const Burst& keep(const Burst& burst);
  int send_small(const Burst& burst);
  int send_gathered(const Burst& burst);
  int send_spliced(const Burst& burst);
  int send_each(const Burst& burst);
  PathSocket& socket_of(const Burst& burst) { return (*rails_[burst.rail()])[burst.path()]; }
  template <typename Send>
  int send_on_path(const Burst& burst, Send&& send) {
    return socket_of(burst).send_to(burst.destination(), send) < 0 ? errno : 0;
  }

  std::vector<std::shared_ptr<PathSockets>> rails_;
  bool segments_;
  int splice_attempts_left_;
  PagePipe pipe_;
  std::vector<std::vector<Nanos>> last_sent_at_;  // by rail and path
  std::unique_ptr<Burst> kept_;
  std::vector<std::byte> kept_bytes_;
  std::size_t sent_packets_ = 0;  // of the latest burst, when they go one by one
  Nanos blocked_since_ = kNever;
  CopyBuffer joined_{Burst::kMaxBytes};
  std::uint64_t sends_ = 0;
  std::uint64_t segmented_sends_ = 0;
  std::uint64_t spliced_sends_ = 0;
  std::uint64_t failed_sends_ = 0;
  std::uint64_t blocked_sends_ = 0;
};

}  // namespace spindrift::io
