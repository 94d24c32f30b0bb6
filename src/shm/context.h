#pragma once

#include <fmt/format.h>

#include <bitset>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>

#include "base/bytes.h"
#include "base/nanos.h"
#include "link/carrier.h"

namespace spindrift::shm {

struct Config {
  bool single_copy = true;  // false: neither read other processes' memory nor offer ours
  // Told what the user should know, such as a fall-back; each kind of notice once.
  std::function<void(std::string_view)> notice;
  Nanos (*clock)() = nullptr;      // without one, a loan that can be offered always is
  Nanos peer_timeout_ns = kNever;  // for a peer that reads nothing, as when it is stopped
};

struct Counters {
  std::uint64_t records_sent = 0;
  std::uint64_t records_received = 0;
  std::uint64_t records_queued = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t single_copy_bytes = 0;
  std::uint64_t single_copy_misses = 0;
  std::uint64_t uncached_bytes = 0;
  std::uint64_t malformed_records = 0;
  std::uint64_t doorbells_rung = 0;
  std::uint64_t failed_peers = 0;
  std::uint64_t refused_connections = 0;
  std::uint64_t diverted_peers = 0;
};

enum class Notice : std::uint8_t { kNoSingleCopy, kUsesNetwork, kCorruptRing, kCount };

// What the parts of one carrier have in common.
struct Context {
  void tell_once(Notice kind, std::string_view message) {
    const auto bit = static_cast<std::size_t>(kind);
    if (!told.test(bit) && config.notice) config.notice(message);
    told.set(bit);
  }

  void tell_of_network(std::string_view cause) {
    tell_once(
        Notice::kUsesNetwork,
        fmt::format("peers on this host are reached over the network where shared memory cannot be had ({})",
                    cause));
  }

  Config config;
  link::Sink& sink;
  Counters counters;
  std::size_t ring_growth_left_bytes = 4 * kMiB;  // for all outbound rings together
  std::bitset<static_cast<std::size_t>(Notice::kCount)> told;
};

// "call: No such thing".
inline std::string describe(std::string_view call, int error) {
  return fmt::format("{}: {}", call, std::generic_category().message(error));
}

}  // namespace spindrift::shm
