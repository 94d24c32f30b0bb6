#pragma once

#include <cstdint>
#include <optional>
#include <utility>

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
  std::optional<Path> echo;   // of a pong: the path that its ping came on
  bool wants_errors = false;  // see Burst::ask_for_errors()
};

// The signals that wait to go to one peer.
class SignalQueue {
 public:
  SignalQueue(std::size_t paths, Random& random)
      : paths_(static_cast<std::uint32_t>(paths)), next_path_(random.below(paths_)) {}

  bool empty() const { return waiting_.empty() && !asking_rail_; }
  Signal pop() {
    if (!asking_rail_) return waiting_.pop_front();
    const std::uint8_t rail = *std::exchange(asking_rail_, std::nullopt);
    return {.flags = wire::kPing, .token = rail, .rail = rail, .wants_errors = true};
  }

  // Each in turn, since the few that carry a quiet peer's data may cross the same dead link.
  Path any_path() { return static_cast<Path>(next_path_++ % paths_); }

  void add(const Signal& signal) {
    if (waiting_.size() < kMost) waiting_.push_back(signal);
  }

  // Its pong has the rail's number for a token.
  void ping(std::uint8_t rail, std::uint16_t flags = 0) {
    add({.flags = static_cast<std::uint16_t>(wire::kPing | flags),
         .token = rail,
         .rail = rail,
         .path = any_path()});
  }

  // A ping whose ICMP error we can read. It goes first: a host sends us one such error a second, for the
  // first packet that deserves it.
  void ask_host(std::uint8_t rail) { asking_rail_ = rail; }

 private:
  static constexpr std::size_t kMost = 256;

  std::uint32_t paths_;
  std::uint32_t next_path_;
  Ring<Signal> waiting_;
  std::optional<std::uint8_t> asking_rail_;
};

}  // namespace spindrift::transport
