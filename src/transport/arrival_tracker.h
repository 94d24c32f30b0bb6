#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/packets.h"
#include "base/serial.h"
#include "wire/packet.h"

namespace spindrift::transport {

// Which packets have come from one peer, and when.
class ArrivalTracker {
 public:
  enum class Arrival : std::uint8_t { kInOrder, kOutOfOrder, kOpensGap, kDuplicate, kBeyondWindow };

  // All that outlasts a pause.
  struct Position {
    std::uint32_t next_expected = 0;
    std::uint16_t needless_repairs = 0;
  };

  explicit ArrivalTracker(Position position) : position_(position) {}

  void start_at(Position position) { position_ = position; }
  Position position() const { return position_; }
  bool has_gaps() const { return !arrived_.empty(); }

  Arrival accept(const wire::Header& header, const Datagram& datagram);
  // Whether that packet was the last to be accepted, and was new.
  bool came_last(std::uint32_t sequence) const {
    if (receipt_count_ == 0) return false;
    const PendingReceipt& receipt = receipts_[receipt_count_ - 1];
    return receipt.sequence == sequence && (receipt.flags & wire::Receipt::kDuplicate) == 0;
  }
  // So many that followed it in its datagram. False, and nothing has changed, unless all are wanted.
  bool accept_following(std::uint32_t sequence, std::uint32_t count);
  bool is_beyond_gap(std::uint32_t sequence) const {
    return serial_distance(position_.next_expected, sequence) > 0;
  }
  // True for a packet that is within the window and has not come yet.
  bool wants(std::uint32_t sequence) const;
  // True when no later packet has come.
  bool is_newest(std::uint32_t sequence) const {
    return sequence + 1 == (has_gaps() ? arrived_.back().end : position_.next_expected);
  }

  std::size_t receipts() const { return receipt_count_; }
  std::size_t ack_bytes() const;
  // `ack` comes with what is not particular to this peer.
  void write_ack(ByteWriter& writer, wire::AckHeader ack, Nanos now) const;
  void drop_receipts() { receipt_count_ = 0; }

 private:
  struct Span {
    std::uint32_t first;
    std::uint32_t end;
  };

  struct PendingReceipt {
    Nanos arrived_at;  // kNever when unknown
    std::uint32_t sequence;
    std::uint8_t attempt;
    std::uint8_t path;
    std::uint8_t flags;
    bool final;  // else the next packet on its path takes it over
  };

  [[gnu::noinline]] Arrival mark_out_of_turn(std::uint32_t sequence);
  // Of the first span that starts after it.
  std::size_t index_after(std::uint32_t sequence) const;
  void note_receipt(const wire::Header& header, const Datagram& datagram, bool duplicate);
  std::size_t runs() const { return std::min(arrived_.size(), wire::kMaxRuns); }

  Position position_;
  std::vector<Span> arrived_;  // beyond the first gap, in order and apart
  std::size_t receipt_count_ = 0;
  std::array<PendingReceipt, wire::kMaxReceipts> receipts_{};
};

}  // namespace spindrift::transport
