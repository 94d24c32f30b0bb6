#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/cipher.h"
#include "base/nanos.h"
#include "base/packets.h"

namespace spindrift::transport {

// One of our interfaces, in the order of our address's locators.
struct LocalRail {
  unsigned prefix_bits = 128;  // of its subnet
  bool standby = false;        // it carries data only while no other reaches the peer
};

// The defaults suit kernel sockets on a data-centre network.
struct Config {
  std::vector<LocalRail> rails;  // those that are left out have the defaults
  std::size_t paths = 64;        // on each rail
  // Each path takes an entry in every connection tracker on the way, so a peer earns the others with traffic.
  std::size_t first_paths = 4;
  std::size_t max_burst_bytes = Burst::kMaxBytes;

  // Receiving.
  std::size_t receive_buffer_bytes = 2 * kMiB;       // shared out as credit
  Nanos ack_delay_ns = 20 * kMicrosecond;            // how long an ACK waits for a reply to ride on
  Nanos stream_ack_delay_ns = 100 * kMicrosecond;    // the same while the sender says that more is coming
  Nanos in_order_ack_delay_ns = 400 * kMicrosecond;  // and while nothing is missing, too
  Nanos competition_memory_ns = 50 * kMillisecond;   // how long a sender counts as competing after it stopped

  // Congestion.
  std::size_t initial_window_bytes = 128 * kKiB;  // also what may be sent unasked after a pause
  std::size_t max_window_bytes = 2 * kMiB;
  std::size_t queue_bytes = 96 * kKiB;  // what all senders to one receiver aim to keep in switch queues
  Nanos jitter_ns = 40 * kMicrosecond;  // delay that hosts add by themselves, and is not a sign of a queue
  Nanos initial_rtt_ns = 100 * kMicrosecond;
  Nanos time_of_day_offset_ns = 0;  // from the clock that is passed in, to one that hosts roughly agree on

  Nanos peer_timeout_ns = 60 * kSecond;
  Nanos idle_release_ns = kSecond;  // a quiet peer's windows and paths are then given up

  std::size_t tombstones = 1024;     // forgotten peers whose packets are refused without a challenge
  const Keyring* keyring = nullptr;  // null: clear text

  std::optional<std::uint32_t> first_sequence;  // random unless set; lets a test start just before the wrap
  std::uint64_t first_nonce = 0;                // likewise, before a change of key
  std::pmr::memory_resource* memory = std::pmr::new_delete_resource();
};

}  // namespace spindrift::transport
