#pragma once

#include <cstdint>

#include "base/counters.h"

namespace spindrift::message {

// docs/counters.md says what each one counts.
struct Statistics {
  std::uint64_t messages_sent = 0;
  std::uint64_t message_bytes_sent = 0;
  std::uint64_t rendezvous_sends = 0;
  std::uint64_t envelope_only_sends = 0;
  std::uint64_t messages_received = 0;
  std::uint64_t message_bytes_received = 0;
  std::uint64_t truncated_receives = 0;
  std::uint64_t unexpected_messages = 0;
  std::uint64_t unexpected_peak_bytes = 0;
  std::uint64_t stashed_fragments = 0;
  std::uint64_t stashed_fragments_rejected = 0;
  std::uint64_t credit_top_ups = 0;
  std::uint64_t credit_starvations = 0;
  std::uint64_t credit_recalls = 0;
  std::uint64_t credit_waits = 0;
  std::uint64_t fence_waits = 0;
  std::uint64_t reads = 0;
  std::uint64_t read_bytes = 0;
  std::uint64_t writes = 0;
  std::uint64_t write_bytes = 0;
  std::uint64_t atomics = 0;
  std::uint64_t remote_reads = 0;
  std::uint64_t remote_writes = 0;
  std::uint64_t remote_atomics = 0;
  std::uint64_t remote_accesses_refused = 0;

  void report(CounterSink& sink) const;
};

}  // namespace spindrift::message
