#pragma once

#include <cstdint>

#include "base/nanos.h"
#include "transport/signal_queue.h"

namespace spindrift::transport {

// Finds the largest packet that reaches one peer, where a link on the way drops larger ones in silence.
//
// A round is a padded packet and then a ping on the same path. The pong says whether the padding came, so
// neither a stopped peer nor a dead path counts against a size.
class SizeSearch {
 public:
  // `ceiling_bytes` is what both ends' interfaces take.
  SizeSearch(SignalQueue& signals, std::uint16_t& packet_bytes, std::uint16_t ceiling_bytes)
      : signals_(signals), packet_bytes_(packet_bytes), ceiling_bytes_(ceiling_bytes) {}

  static bool owns(std::uint32_t token) { return token >> 16 != 0; }
  static bool same_size(std::uint32_t token, std::uint32_t other) { return token >> 8 == other >> 8; }

  // A large packet has been lost several times on this rail.
  [[gnu::cold, gnu::noinline]] void suspect(std::uint8_t rail, Nanos rtt_ns, Nanos now);
  // Now and then, while data flows: a reduced size may no longer be needed.
  void reconsider(std::uint8_t rail, Nanos rtt_ns, Nanos now);

  // True when the search has ended below the ceiling.
  bool handle_pong(std::uint32_t token, bool padding_came, Nanos now);

  bool running() const { return candidate_bytes_ != 0; }
  Nanos deadline() const { return due_at_; }
  // `rail` works, as far as is known. `wanted`: there is still data to send.
  void handle_timeout(std::uint8_t rail, bool wanted, Nanos now);
  std::uint8_t rail() const { return rail_; }

 private:
  void start(std::uint16_t bytes, std::uint8_t rail, Nanos rtt_ns, Nanos now);
  void try_size(std::uint16_t bytes, Nanos now);
  void send_round(Nanos now);
  void stop(Nanos now);
  Nanos first_patience_ns() const { return 4 * rtt_ns_ + 200 * kMicrosecond; }
  std::uint32_t token() const { return std::uint32_t{candidate_bytes_} << 16 | trial_ << 8 | round_; }

  SignalQueue& signals_;
  std::uint16_t& packet_bytes_;
  std::uint16_t ceiling_bytes_;
  std::uint16_t candidate_bytes_ = 0;
  std::uint16_t too_large_bytes_ = 0;  // zero while none has failed
  std::uint8_t rail_ = 0;
  std::uint8_t trial_ = 0;
  std::uint8_t round_ = 0;
  std::uint8_t misses_ = 0;
  Nanos rtt_ns_ = 0;
  Nanos patience_ns_ = 0;
  Nanos due_at_ = kNever;
  Nanos settled_at_ = 0;
};

}  // namespace spindrift::transport
