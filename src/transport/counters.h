#pragma once

#include <cstdint>
#include <vector>

#include "base/counters.h"
#include "base/histogram.h"

namespace spindrift::transport {

// docs/counters.md explains each.
struct Counters {
  std::uint64_t packets_sent = 0;
  std::uint64_t packets_received = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t lone_acks_sent = 0;
  std::uint64_t repairs = 0;
  std::uint64_t tail_probes = 0;
  std::uint64_t spurious_repairs = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t out_of_order_packets = 0;
  std::uint64_t marked_packets = 0;
  std::uint64_t malformed_packets = 0;
  std::uint64_t malformed_records = 0;
  std::uint64_t stray_packets = 0;
  std::uint64_t corrupt_packets = 0;
  std::uint64_t replayed_packets = 0;
  std::uint64_t challenges = 0;
  std::uint64_t keepalives = 0;
  std::uint64_t packet_size_reductions = 0;
  std::uint64_t rail_failures = 0;
  std::uint64_t path_rests = 0;
  std::uint64_t peers = 0;
  std::uint64_t peers_timed_out = 0;
  std::vector<std::uint64_t> packets_by_path;
  std::vector<std::uint64_t> bytes_by_rail;
  Histogram rtt_ns;

  void report(CounterSink& sink) const;
};

}  // namespace spindrift::transport
