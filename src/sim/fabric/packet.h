#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <new>

#include "base/pool.h"
#include "sim/scenario.h"

namespace spindrift::sim {

// The preamble, the gap between frames, and Ethernet's and IPv4's own bytes.
inline constexpr std::uint32_t kIpFramingBytes = 20 + 18 + 20;
inline constexpr std::uint32_t kUdpFramingBytes = kIpFramingBytes + 8;

// What switches write into a packet for HPCC.
struct Telemetry {
  struct Hop {
    Nanos at;
    std::uint64_t sent_bytes;
    std::uint32_t queued_bytes;
    float bytes_per_ns;
  };

  std::size_t count = 0;
  std::array<Hop, 5> hops;
};

// What the fabric sees. The transport's headers follow it in memory; the payload is only a length.
struct Packet {
  Packet* next = nullptr;
  Host destination = 0;
  std::uint32_t entropy = 0;      // stands for the addresses and ports that switches hash
  std::uint32_t port = 0;         // the last that it left by
  std::uint32_t likely_port = 0;  // the next, as far as prefetching knows
  std::uint16_t wire_bytes = 0;
  std::uint16_t header_bytes = 0;
  bool ecn_capable = false;
  bool marked = false;
  bool urgent = false;         // in a class of its own, which goes first and is never paused
  bool has_telemetry = false;  // its headers then start with a Telemetry

  std::byte* headers() { return reinterpret_cast<std::byte*>(this + 1); }

  template <typename Header>
  Header& header(std::size_t offset = 0) {
    return *std::launder(reinterpret_cast<Header*>(headers() + offset));
  }
};

class PacketQueue {
 public:
  bool empty() const { return last_ == nullptr; }

  const Packet* last() const { return last_; }

  void push(Packet& packet) {
    packet.next = empty() ? &packet : std::exchange(last_->next, &packet);
    last_ = &packet;
  }

  Packet& pop() {
    Packet& first = *last_->next;
    last_->next = first.next;
    if (&first == last_) last_ = nullptr;
    return first;
  }

 private:
  Packet* last_ = nullptr;  // of a ring
};

class PacketPool {
 public:
  Packet& create(std::size_t header_bytes) {
    const std::size_t index = class_of(header_bytes);
    while (pools_.size() <= index) pools_.emplace_back((pools_.size() + 1) * BlockPool::kAlignment);
    return *new (pools_[index].acquire()) Packet{.header_bytes = static_cast<std::uint16_t>(header_bytes)};
  }

  void destroy(Packet& packet) { pools_[class_of(packet.header_bytes)].release(&packet); }

 private:
  static std::size_t class_of(std::size_t header_bytes) {
    return (sizeof(Packet) + header_bytes - 1) / BlockPool::kAlignment;
  }

  std::deque<BlockPool> pools_;
};

}  // namespace spindrift::sim
