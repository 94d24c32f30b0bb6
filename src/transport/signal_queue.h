#pragma once

#include <cstdint>

#include "base/random.h"
#include "base/ring.h"
#include "transport/path_selector.h"
#include "wire/packet.h"

namespace spindrift::transport {

// A packet outside the sequence, which is never repaired: a ping, its pong, or padding to try a size.
struct Signal {
  std::uint16_t flags = 0;
  std::uint16_t padded_bytes = 0;
  std::uint32_t token = 0;
  std::uint8_t rail = 0;
  Path path = 0;
};

// The signals that wait to go to one peer.
class SignalQueue {
 public:
  SignalQueue(std::size_t paths, Random& random)
      : paths_(static_cast<std::uint32_t>(paths)), random_(random) {}

  bool empty() const { return waiting_.empty(); }
  Signal pop() { return waiting_.pop_front(); }

  // Any path at all: the few that carry a quiet peer's data may cross the same dead link.
  Path any_path() { return static_cast<Path>(random_.below(paths_)); }

  void add(const Signal& signal) {
    if (waiting_.size() < kMost) waiting_.push_back(signal);
  }

  // Its pong has the rail's number for a token.
  void ping(std::uint8_t rail) {
    add({.flags = wire::kPing, .token = rail, .rail = rail, .path = any_path()});
  }

 private:
  static constexpr std::size_t kMost = 32;

  std::uint32_t paths_;
  Random& random_;
  Ring<Signal> waiting_;
};

}  // namespace spindrift::transport
