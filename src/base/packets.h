#pragma once

// What passes between the transport and whatever does its I/O.

#include <sys/uio.h>

#include <array>
#include <cstdint>

#include "base/address.h"
#include "base/bytes.h"
#include "base/nanos.h"

namespace spindrift {

// One packet, or several that receive offload has joined.
struct Datagram {
  ByteView bytes;
  Nanos arrived_at = 0;  // at the host, which may be long before it is read
  bool marked = false;   // a switch set ECN's "congestion experienced"
  bool timed = true;     // else it arrived at some time after `arrived_at`
};

// Packets for one destination on one path, as a gather list. All but the last have the same size, so that
// they can leave in one segmented send. Valid until its producer is called again.
class Burst {
 public:
  static constexpr std::size_t kMaxPackets = 64;
  static constexpr std::size_t kMaxBytes = 65'507;

  // `rail` is the interface of ours that it leaves by.
  void reset(const Locator& destination, std::uint8_t path, std::uint8_t rail = 0) {
    destination_ = destination;
    path_ = path;
    rail_ = rail;
    wants_errors_ = is_shared_ = false;
    clear();
  }

  // It should leave by the endpoint's own port, which hears of ICMP errors, and not by its path.
  void ask_for_errors() { wants_errors_ = true; }
  bool wants_errors() const { return wants_errors_; }

  // Starts a packet: write its headers to header_room(), then call add_packet() and add_piece().
  ByteSpan header_room() { return ByteSpan(headers_).subspan(headers_used_); }

  void add_packet(std::size_t header_bytes) {
    add_whole_packet(header_room().first(header_bytes));
    headers_used_ += header_bytes;
  }

  void add_whole_packet(ByteView packet) {
    first_piece_[packets_++] = static_cast<std::uint16_t>(piece_count_);
    add_piece(packet);
  }

  void add_packet_of(const Burst& other, std::size_t packet) {
    first_piece_[packets_++] = static_cast<std::uint16_t>(piece_count_);
    for (const iovec& piece : other.pieces_of(packet))
      add_piece({static_cast<const std::byte*>(piece.iov_base), piece.iov_len});
  }

  void add_piece(ByteView piece) {
    pieces_[piece_count_++] = {const_cast<std::byte*>(piece.data()), piece.size()};
    bytes_ += piece.size();
    if (packets_ == 1) first_packet_bytes_ = bytes_;
  }

  // Short copies have to fetch the memory that they overwrite, and a long one does not. So where `room` is
  // not in the cache, short packets go faster by way of a `scratch` that is.
  void copy_to(ByteSpan room, ByteSpan scratch = {}) const;
  // The same, and the burst is then that copy.
  void join(ByteSpan room, ByteSpan scratch = {});
  // Empty unless it has been joined.
  ByteSpan joined() const { return joined_; }
  // The joined bytes will not change for as long as the kernel may hold them, so it needs no copy.
  void share() { is_shared_ = true; }
  bool is_shared() const { return is_shared_; }

  const Locator& destination() const { return destination_; }
  std::uint8_t path() const { return path_; }
  std::uint8_t rail() const { return rail_; }
  std::size_t packets() const { return packets_; }
  std::size_t bytes() const { return bytes_; }
  std::size_t segment_bytes() const { return first_packet_bytes_; }
  std::span<const iovec> pieces() const { return {pieces_.data(), piece_count_}; }

  std::span<const iovec> pieces_of(std::size_t packet) const {
    const std::size_t end = packet + 1 < packets_ ? first_piece_[packet + 1] : piece_count_;
    return pieces().first(end).subspan(first_piece_[packet]);
  }

 private:
  static constexpr std::size_t kMaxPiecesPerPacket = 10;
  static constexpr std::size_t kMaxHeaderBytesPerPacket = 256;
  static constexpr std::size_t kMaxAckBytes = 1024;

  void clear() {
    packets_ = piece_count_ = headers_used_ = bytes_ = first_packet_bytes_ = 0;
    joined_ = {};
  }

  Locator destination_;
  std::uint8_t path_ = 0;
  std::uint8_t rail_ = 0;
  bool wants_errors_ = false;
  bool is_shared_ = false;
  ByteSpan joined_;
  std::size_t packets_ = 0;
  std::size_t piece_count_ = 0;
  std::size_t headers_used_ = 0;
  std::size_t bytes_ = 0;
  std::size_t first_packet_bytes_ = 0;
  std::array<std::uint16_t, kMaxPackets> first_piece_{};
  std::array<iovec, kMaxPackets * kMaxPiecesPerPacket> pieces_{};
  std::array<std::byte, kMaxPackets * kMaxHeaderBytesPerPacket + kMaxAckBytes> headers_{};
};

}  // namespace spindrift
