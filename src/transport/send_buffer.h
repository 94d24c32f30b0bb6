#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "base/bytes.h"
#include "base/faster_of_two.h"
#include "base/nanos.h"

namespace spindrift::transport {

// Where long bursts are laid out as they go on the wire. The host sends them from there without a copy of
// its own, and they serve for retransmission.
//
// Nothing tells us when the host has let go of such memory, but a packet that has arrived has left. So a
// block is used again once the last packet of each of its bursts has arrived at the first attempt. If one may
// not have, the block goes back to the system, which keeps the pages unchanged while the host holds them.
class SendBuffer {
 public:
  static constexpr std::size_t kBlockBytes = 2 * kMiB;
  // For a shorter burst the host's copy costs less than the handing over of pages.
  static constexpr std::size_t kLeastSharedBytes = 16 * kKiB;

  class Block {
   public:
    void add_packets(std::size_t count) { packets_ += count; }
    void remove_packet(bool host_may_hold_it) {
      --packets_;
      reusable_ &= !host_may_hold_it;
    }

   private:
    friend class SendBuffer;

    std::byte* start_ = nullptr;
    std::size_t packets_ = 0;
    Nanos used_at_ = 0;
    bool reusable_ = true;
  };

  struct Room {
    Block* block = nullptr;  // null: there is none
    ByteSpan bytes;
    ByteSpan scratch;     // for Burst::join
    bool shared = false;  // the host may send from it
  };

  // `pages` is as in Config.
  explicit SendBuffer(std::pmr::memory_resource* pages) : pages_(pages) {}
  SendBuffer(const SendBuffer&) = delete;
  SendBuffer& operator=(const SendBuffer&) = delete;
  ~SendBuffer();

  bool has_room() const;
  // For a burst of at most so many bytes. Its packets must be added to the block before the next call.
  Room take(std::size_t bytes, Nanos now);
  void note_layout_time(Nanos took_ns, std::size_t bytes) { whole_or_start_.add(took_ns, bytes); }
  // Gives back the blocks that have been empty and unused since then.
  void trim(Nanos unused_since);

 private:
  // Enough for 100 Gb/s at a round trip of 1 ms.
  static constexpr std::size_t kMostBlocks = 8;
  static constexpr std::size_t kCachedBytes = 128 * kKiB;  // of each block

  std::size_t next_free() const;
  bool ends_block_early(std::size_t used_bytes) const;
  bool allocate(Block& block);
  void give_back(Block& block);

  std::pmr::memory_resource* pages_;
  std::array<Block, kMostBlocks> blocks_;
  std::vector<std::byte> scratch_;
  std::size_t current_ = kMostBlocks - 1;
  std::size_t used_bytes_ = kBlockBytes;  // of the current block
  FasterOfTwo whole_or_start_{kMiB, kMiB};
};

}  // namespace spindrift::transport
