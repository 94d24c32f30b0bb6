#include "base/packets.h"

#include <algorithm>
#include <atomic>

#include "base/prefetch.h"

namespace spindrift {
namespace {

constexpr std::size_t kPiecesAhead = 16;

}  // namespace

// Headers are written last. A copy of an earlier burst that the kernel has made by reference, as to mirror
// it, may still be read from this memory, and must never show a new header on old bytes.
void Burst::copy_to(ByteSpan room, ByteSpan scratch) const {
  assert(bytes_ <= room.size());
  const bool is_short = segment_bytes() < kShortCopyBytes;
  const bool detours = is_short && bytes_ >= kShortCopyBytes && bytes_ <= scratch.size();
  std::byte* end = detours ? scratch.data() : room.data();
  for (std::size_t index = 0, packet = 0; index < piece_count_; ++index) {
    const iovec& piece = pieces_[index];
    if (const std::size_t soon = index + kPiecesAhead; is_short && soon < piece_count_)
      prefetch(pieces_[soon].iov_base, pieces_[soon].iov_len);
    if (packet < packets_ && index == first_piece_[packet]) {
      ++packet;
    } else {
      std::memcpy(end, piece.iov_base, piece.iov_len);
    }
    end += piece.iov_len;
  }
  if (detours) std::memcpy(room.data(), scratch.data(), bytes_);
  std::atomic_thread_fence(std::memory_order_release);
  for (std::size_t packet = 0; packet < packets_; ++packet) {
    const iovec& header = pieces_[first_piece_[packet]];
    std::memcpy(&room[packet * segment_bytes()], header.iov_base, header.iov_len);
  }
}

void Burst::join(ByteSpan room, ByteSpan scratch) {
  copy_to(room, scratch);
  const std::size_t segment_bytes = this->segment_bytes();
  const ByteSpan all = room.first(bytes_);
  clear();
  for (std::size_t at = 0; at < all.size(); at += segment_bytes)
    add_whole_packet(all.subspan(at, std::min(segment_bytes, all.size() - at)));
  joined_ = all;
}

}  // namespace spindrift
