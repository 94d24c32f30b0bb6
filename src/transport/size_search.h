#pragma once

#include <cstdint>

#include "base/nanos.h"
#include "transport/rail_set.h"

namespace spindrift::transport {

// Finds the largest packet that reaches one host, where a link on the way drops larger ones in silence.
//
// A round is a padded packet and then a ping on the same path. The pong says whether the padding came, so
// neither a stopped peer nor a dead path counts against a size.
class SizeSearch {
 public:
  // One of a host's peers searches for them all.
  SizeSearch(SignalQueue& signals, RailSet& rails, RemoteHost& host)
      : signals_(signals), rails_(rails), host_(host) {}
  SizeSearch(const SizeSearch&) = delete;
  SizeSearch& operator=(const SizeSearch&) = delete;
  ~SizeSearch() {
    if (running()) host_.searching_size = false;
  }

  static bool owns(std::uint32_t token) { return token >> 16 != 0; }
  static bool same_size(std::uint32_t token, std::uint32_t other) { return token >> 8 == other >> 8; }

  // A large packet has been lost several times on this rail, while others got through.
  [[gnu::cold, gnu::noinline]] void suspect(std::uint8_t rail, Nanos now);
  // Now and then, while data flows: a reduced size may no longer be needed.
  void reconsider(Nanos now);

  // True when the search has ended below the ceiling.
  bool handle_pong(std::uint32_t token, bool padding_came, Nanos now);

  bool running() const { return candidate_bytes_ != 0; }
  Nanos deadline() const { return due_at_; }
  std::uint8_t rail() const { return rail_; }
  // `wanted`: there is still data to send.
  void handle_timeout(bool wanted, Nanos now);

 private:
  void start(std::uint16_t bytes, std::uint8_t rail, Nanos now);
  void try_size(std::uint16_t bytes, Nanos now);
  void send_round(Nanos now);
  void stop(Nanos now);
  Nanos first_patience_ns() const { return 4 * rails_[rail_].delay().median_ns() + 200 * kMicrosecond; }
  Nanos longest_patience_ns() const;
  std::uint32_t token() const { return std::uint32_t{candidate_bytes_} << 16 | trial_ << 8 | round_; }

  SignalQueue& signals_;
  RailSet& rails_;
  RemoteHost& host_;
  std::uint16_t candidate_bytes_ = 0;
  std::uint16_t too_large_bytes_ = 0;  // zero while none has failed
  std::uint8_t rail_ = 0;
  std::uint8_t trial_ = 0;
  std::uint8_t round_ = 0;
  std::uint8_t first_round_ = 0;    // of the tries that were last sent
  std::uint8_t awaited_pongs_ = 0;  // a bit for each of them
  std::uint8_t misses_ = 0;
  std::uint8_t idle_rounds_ = 0;
  Nanos patience_ns_ = 0;
  Nanos due_at_ = kNever;
};

}  // namespace spindrift::transport
