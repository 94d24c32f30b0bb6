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

// What the transport can ask of the host that it runs on.
class LocalHost {
 public:
  // Whether a packet that was sent on this interface at that time has yet to leave the host.
  virtual bool still_holds(std::uint8_t /*rail*/, Nanos /*sent_at*/) { return false; }
  // False once it has turned out to copy what it is given in `send_pages` after all.
  virtual bool sends_in_place() { return true; }
  // The largest packet that the route takes.
  virtual std::size_t route_packet_bytes(std::uint8_t /*rail*/, const Locator& /*destination*/) {
    return SIZE_MAX;
  }

 protected:
  ~LocalHost() = default;
};

// The defaults suit kernel sockets on a data-centre network.
struct Config {
  std::vector<LocalRail> rails;  // those that are left out have the defaults
  std::size_t paths = 64;        // on each rail
  // Each path takes an entry in every connection tracker on the way, so a peer earns the others with traffic.
  std::size_t first_paths = 4;
  std::size_t max_burst_bytes = Burst::kMaxBytes;

  LocalHost* local_host = nullptr;  // null: it holds nothing back, and has no routes

  // Memory that the host can send from without a copy. What is given back to it must stay as it is for as
  // long as the host holds it. Null: the host copies every burst.
  std::pmr::memory_resource* send_pages = nullptr;

  // Receiving.
  std::size_t receive_buffer_bytes = 2 * kMiB;       // shared out as credit
  std::size_t direct_buffer_bytes = 0;               // the part of it in the socket that is polled; zero: all
  Nanos ack_delay_ns = 20 * kMicrosecond;            // how long an ACK waits for a reply to ride on
  Nanos stream_ack_delay_ns = 100 * kMicrosecond;    // the same while the sender says that more is coming
  Nanos in_order_ack_delay_ns = 400 * kMicrosecond;  // and while nothing is missing, too
  Nanos competition_memory_ns = 50 * kMillisecond;   // how long a sender counts as competing after it stopped

  // Congestion. docs/congestion.md says how these make the target.
  std::size_t initial_window_bytes = 128 * kKiB;
  std::size_t max_window_bytes = 64 * kMiB;
  Nanos jitter_ns = 200 * kMicrosecond;  // delay that hosts add by themselves, as by coalescing interrupts
  // A link that takes `queue_ns` to carry `queue_bytes` keeps that much in its queue. At four times the rate
  // it keeps twice the bytes, for half the time.
  std::size_t queue_bytes = 96 * kKiB;
  Nanos queue_ns = 600 * kMicrosecond;
  Nanos initial_rtt_ns = 100 * kMicrosecond;

  Nanos peer_timeout_ns = 60 * kSecond;
  Nanos idle_release_ns = kSecond;  // a quiet peer's windows and paths are then given up

  std::size_t tombstones = 1024;     // forgotten peers whose packets are refused without a challenge
  const Keyring* keyring = nullptr;  // null: clear text

  std::optional<std::uint32_t> first_sequence;  // random unless set; lets a test start just before the wrap
  std::uint64_t first_nonce = 0;                // likewise, before a change of key
  std::pmr::memory_resource* memory = std::pmr::new_delete_resource();
};

}  // namespace spindrift::transport
