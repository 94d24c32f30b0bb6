#include "transport/send_buffer.h"

#include <new>
#include <utility>

#include "base/packets.h"
#include "base/prefetch.h"

namespace spindrift::transport {
namespace {

// One system call hands over 16 pages, which hold the longest burst only if it starts with one.
constexpr std::size_t kPageBytes = 4 * kKiB;

}  // namespace

SendBuffer::~SendBuffer() {
  for (Block& block : blocks_) give_back(block);
}

std::size_t SendBuffer::next_free() const {
  std::size_t index = 0;
  while (index < kMostBlocks && (index == current_ || blocks_[index].packets_ > 0)) ++index;
  return index;
}

// Writing only the starts of two blocks keeps them in our cache. But a reader on a distant core of this
// machine then still has them in its own, and taking them from it costs several times as much. So both ways
// are timed.
bool SendBuffer::ends_block_early(std::size_t used_bytes) const {
  if (!whole_or_start_.uses_second() || used_bytes < kCachedBytes) return false;
  const std::size_t index = next_free();
  return index < kMostBlocks && blocks_[index].start_ != nullptr && blocks_[index].reusable_;
}

bool SendBuffer::has_room() const {
  return pages_ != nullptr &&
         (used_bytes_ + kPageBytes + Burst::kMaxBytes <= kBlockBytes || next_free() < kMostBlocks);
}

SendBuffer::Room SendBuffer::take(std::size_t bytes, Nanos now) {
  if (!has_room()) return {};
  const bool shared = bytes >= kLeastSharedBytes;
  const std::size_t alignment = shared ? kPageBytes : kCacheLineBytes;
  std::size_t start = (used_bytes_ + alignment - 1) / alignment * alignment;
  if (start + bytes > kBlockBytes || ends_block_early(start)) {
    const std::size_t index = next_free();
    Block& next = blocks_[index];
    if (!next.reusable_) give_back(next);
    if (next.start_ == nullptr && !allocate(next)) return {};
    current_ = index;
    start = 0;
  }
  Block& block = blocks_[current_];
  block.used_at_ = now;
  used_bytes_ = start + bytes;
  return {.block = &block, .bytes = {block.start_ + start, bytes}, .scratch = scratch_, .shared = shared};
}

// The host can still copy a burst for which we have no memory.
bool SendBuffer::allocate(Block& block) try {
  scratch_.resize(Burst::kMaxBytes);
  block.start_ = static_cast<std::byte*>(pages_->allocate(kBlockBytes, kPageBytes));
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void SendBuffer::trim(Nanos unused_since) {
  for (Block& block : blocks_) {
    if (block.packets_ == 0 && block.used_at_ <= unused_since) give_back(block);
  }
  if (blocks_[current_].start_ == nullptr) used_bytes_ = kBlockBytes;
}

void SendBuffer::give_back(Block& block) {
  if (std::byte* start = std::exchange(block, {}).start_) pages_->deallocate(start, kBlockBytes, kPageBytes);
}

}  // namespace spindrift::transport
