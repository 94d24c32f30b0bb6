#pragma once

#include <array>
#include <cstdint>

#include "base/packets.h"
#include "transport/ack_haste.h"
#include "transport/config.h"
#include "wire/packet.h"

namespace spindrift::transport {

// Which packets have come from one peer, and when to tell it.
class Receiver {
 public:
  enum class Arrival : std::uint8_t { kInOrder, kOutOfOrder, kDuplicate, kBeyondWindow };

  // All that outlasts a pause.
  struct Position {
    std::uint32_t next_expected = 0;
    std::uint16_t needless_repairs = 0;
  };

  Receiver(const Config& config, Position position) : config_(config) { start_at(position); }

  void start_at(Position position);
  Position position() const { return position_; }
  bool has_gaps() const { return end_ != position_.next_expected; }

  Arrival accept(const wire::Header& header, const Datagram& datagram, Nanos now);
  // True for a packet that is within the window and has not come yet.
  bool wants(std::uint32_t sequence) const;
  // True when no later packet has come.
  bool is_newest(std::uint32_t sequence) const { return sequence + 1 == end_; }

  bool owes_ack() const { return ack_due_at_ != kNever; }
  Nanos ack_due_at() const { return ack_due_at_; }
  std::size_t ack_bytes() const;
  void write_ack(ByteWriter& writer, Nanos now, std::size_t credit_bytes, std::size_t senders);
  void note_acknowledged() {
    receipt_count_ = 0;
    ack_due_at_ = kNever;
  }

 private:
  static constexpr std::size_t kWords = wire::kWindowPackets / 64;

  struct PendingReceipt {
    Nanos arrived_at;  // kNever when unknown
    std::uint32_t sequence;
    std::uint8_t attempt;
    std::uint8_t path;
    bool marked;
    bool final;  // else the next packet on its path takes it over
  };

  Arrival mark_received(std::uint32_t sequence);
  void note_receipt(const wire::Header& header, const Datagram& datagram);
  std::size_t bitmap_words() const;
  std::uint64_t& word_of(std::uint32_t sequence) { return received_[sequence / 64 % kWords]; }

  const Config& config_;
  Position position_;
  std::uint32_t end_ = 0;  // one past the highest received
  Nanos ack_due_at_ = kNever;
  AckHaste haste_;
  std::size_t receipt_count_ = 0;
  std::array<PendingReceipt, wire::kMaxReceipts> receipts_{};
  std::array<std::uint64_t, kWords> received_{};  // circular; only bits above the first gap are set
};

}  // namespace spindrift::transport
