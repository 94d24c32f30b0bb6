#pragma once

#include <linux/if_xdp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/fork_guard.h"

namespace spindrift::io::xdp {

// Memory that a forked child does not get: a ring would keep its socket open there.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  ~Mapping() {
    if (start_ != nullptr && !stamp_.inherited()) munmap(start_, bytes_);
  }

  // Anonymous without a descriptor. False, with errno set, on failure.
  bool map(std::size_t bytes, int fd = -1, off_t offset = 0) {
    const int sharing = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED | MAP_POPULATE;
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing, fd, offset);
    if (start == MAP_FAILED) return false;
    madvise(start, bytes, MADV_DONTFORK);
    start_ = static_cast<std::byte*>(start);
    bytes_ = bytes;
    return true;
  }

  std::byte* at(std::size_t offset) const { return start_ + offset; }

 private:
  ForkStamp stamp_;
  std::byte* start_ = nullptr;
  std::size_t bytes_ = 0;
};

// One of an AF_XDP socket's rings. The kernel is at one end, and we are at the other.
template <typename Item>
class KernelRing {
 public:
  struct Kind {
    int option;
    xdp_ring_offset xdp_mmap_offsets::*layout;
    off_t page_offset;
  };

  // `size` is a power of two. False, with errno set, on failure.
  bool open(int socket, const Kind& kind, std::uint32_t size) {
    xdp_mmap_offsets offsets{};
    socklen_t offsets_bytes = sizeof(offsets);
    if (setsockopt(socket, SOL_XDP, kind.option, &size, sizeof(size)) != 0 ||
        getsockopt(socket, SOL_XDP, XDP_MMAP_OFFSETS, &offsets, &offsets_bytes) != 0) {
      return false;
    }
    const xdp_ring_offset& layout = offsets.*kind.layout;
    if (!memory_.map(layout.desc + size * sizeof(Item), socket, kind.page_offset)) return false;
    producer_ = reinterpret_cast<Word*>(memory_.at(layout.producer));
    consumer_ = reinterpret_cast<Word*>(memory_.at(layout.consumer));
    flags_ = reinterpret_cast<Word*>(memory_.at(layout.flags));
    items_ = reinterpret_cast<Item*>(memory_.at(layout.desc));
    mask_ = size - 1;
    return true;
  }

  bool needs_wakeup() const { return (flags_->load(std::memory_order_relaxed) & XDP_RING_NEED_WAKEUP) != 0; }

  // As the producer, who never has more items than the ring has places.
  void push(const Item& item) { items_[position_++ & mask_] = item; }
  void publish() { producer_->store(position_, std::memory_order_release); }
  std::uint32_t untaken() const { return position_ - consumer_->load(std::memory_order_acquire); }

  // As the consumer.
  std::uint32_t waiting() const { return producer_->load(std::memory_order_acquire) - position_; }
  Item pop() { return items_[position_++ & mask_]; }
  void release() { consumer_->store(position_, std::memory_order_release); }

 private:
  using Word = std::atomic<std::uint32_t>;

  Mapping memory_;
  Word* producer_ = nullptr;
  Word* consumer_ = nullptr;
  Word* flags_ = nullptr;
  Item* items_ = nullptr;
  std::uint32_t mask_ = 0;
  std::uint32_t position_ = 0;
};

using FrameRing = KernelRing<xdp_desc>;
using BufferRing = KernelRing<std::uint64_t>;

inline constexpr FrameRing::Kind kReceiveRing{XDP_RX_RING, &xdp_mmap_offsets::rx, XDP_PGOFF_RX_RING};
inline constexpr FrameRing::Kind kSendRing{XDP_TX_RING, &xdp_mmap_offsets::tx, XDP_PGOFF_TX_RING};
inline constexpr BufferRing::Kind kFillRing{XDP_UMEM_FILL_RING, &xdp_mmap_offsets::fr,
                                            XDP_UMEM_PGOFF_FILL_RING};
inline constexpr BufferRing::Kind kCompletionRing{XDP_UMEM_COMPLETION_RING, &xdp_mmap_offsets::cr,
                                                  XDP_UMEM_PGOFF_COMPLETION_RING};

}  // namespace spindrift::io::xdp
