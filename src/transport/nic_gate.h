#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "transport/config.h"

namespace spindrift::transport {

// Bounds what an endpoint has waiting in one of its own host's interfaces, as TCP Small Queues does. The
// queue is shared with the other ranks, and all their short messages and ACKs would wait behind a long one.
//
// Data leaves in batches. A new batch may begin once the last but one has left the host.
class NicGate {
 public:
  // Packets that wait for a dead neighbour's address stay in the host's sockets for seconds, and look like a
  // queue in front of all others. So its word counts only for this long.
  static constexpr Nanos kLongestWaitNs = 100 * kMillisecond;

  NicGate(LocalHost* host, std::uint8_t rail) : host_(host), rail_(rail) {}

  bool admits(Nanos now) { return sent_bytes_ < batch_bytes_ || begin_batch(now); }
  // After a refusal.
  Nanos retry_at() const { return retry_at_; }
  bool has_refused_lately(Nanos now) const;
  void on_sent(Nanos now, std::size_t bytes) {
    sent_bytes_ += bytes;
    last_sent_at_ = now;
  }
  void on_delivered(Nanos sent_at) { delivered_up_to_ = std::max(delivered_up_to_, sent_at); }

 private:
  [[gnu::noinline]] bool begin_batch(Nanos now);

  LocalHost* host_;
  std::uint8_t rail_;
  bool refused_ = false;  // since this batch was filled
  std::size_t batch_bytes_ = 32 * kKiB;
  std::size_t sent_bytes_ = 0;
  Nanos last_sent_at_ = 0;
  Nanos earlier_batch_ended_at_ = 0;
  Nanos retry_at_ = 0;
  Nanos delivered_up_to_ = -1;  // when the latest packet that has arrived was sent
};

}  // namespace spindrift::transport
