#pragma once

// What two processes share: one segment for each direction, holding a Control block and then a ring.
//
// A record starts on a cache line: a Mark, a prefix that depends on its kind, the header, the payload. The
// writer stores the mark last and the reader waits for its sequence number, so a small record costs the
// transfer of one line. The writer alone decides where the ring wraps, and so how many pages it touches.

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "base/address.h"
#include "base/bytes.h"
#include "link/payload.h"

namespace spindrift::shm {

// Part of the socket's name, so that builds which differ in this file do not find each other.
inline constexpr int kLayoutVersion = 2;

inline constexpr std::uint32_t kLineBytes = 64;
inline constexpr std::uint32_t kSegmentBytes = 256 * kKiB;
inline constexpr std::uint32_t kMaxOfferBytes = kMiB;
inline constexpr std::uint32_t kFirstSequence = 1;

enum class Kind : std::uint8_t {
  kStart = 1,     // payload from offset zero; no prefix
  kRest = 2,      // the prefix is the payload's offset, in 64 bits
  kOffer = 3,     // the prefix is an Offer; no payload
  kWrap = 4,      // the next record is at kRingStart
  kUncached = 5,  // as kRest, but written past the caches
  kPing = 6,      // nothing; the reader shows that it lives by passing it
};

struct alignas(8) Mark {
  std::uint32_t sequence;
  std::uint16_t payload_bytes;
  std::uint8_t header_bytes;
  Kind kind;
};

enum class Outcome : std::uint32_t {
  kMissed = 0,   // the writer copies these bytes through the ring
  kTaken = 1,    // they are delivered
  kRefused = 2,  // as kMissed, and it offers no more
};

// Bytes for the reader to take from the writer's own memory.
struct Offer {
  struct Extent {
    std::uint64_t offset;
    std::uint64_t iov_count;
    std::array<iovec, link::kMaxIovs> iovs;
  };

  std::atomic<std::uint32_t> withdrawn;  // set before the memory may change; the reader looks after reading
  std::atomic<Outcome> outcome;          // final once the reader's progress has passed the record
  Extent extent;
};

// The record that the reader expects next.
struct alignas(8) Position {
  std::uint32_t sequence;
  std::uint32_t offset;
};

enum class Life : std::uint32_t {
  kOpen = 0,       // or killed
  kClosed = 1,     // with nothing copied left unwritten
  kAbandoned = 2,  // with records lost
  kDeclined = 3,   // a reader that lives on, and has read nothing
};

// Written rarely, so that both processes keep it in their caches.
struct Party {
  std::atomic<Life> life;
  std::atomic<std::uint32_t> wants_doorbell;  // cleared by whoever rings
  std::atomic<std::uint32_t> accepted;        // set by a reader before it reads anything
};

// Processors fetch lines in pairs, hence two lines each.
struct Control {
  alignas(2 * kLineBytes) Party writer;
  Party reader;
  // The writer looks only at the ring's end or while it has loans out.
  alignas(2 * kLineBytes) std::atomic<Position> progress;  // zero until the reader has taken something
};

inline constexpr std::uint32_t kRingStart = sizeof(Control);

// A random word in the writer's private memory. Finding it there proves which process was read.
struct Witness {
  std::uint64_t address;
  std::uint64_t value;
};

// The one message on a new socket, with the segment's descriptor. Every later one is a doorbell.
struct Hello {
  std::uint64_t reader_incarnation;  // shows that the writer was given the reader's address
  Address writer;
  Witness witness;
};

static_assert(sizeof(Mark) == 8 && std::atomic_ref<Mark>::is_always_lock_free);
static_assert(sizeof(Position) == 8 && std::atomic<Position>::is_always_lock_free);

constexpr std::uint32_t prefix_bytes(Kind kind) {
  if (kind == Kind::kOffer) return sizeof(Offer);
  return kind == Kind::kRest || kind == Kind::kUncached ? sizeof(std::uint64_t) : 0;
}

// How much of the ring a record takes.
constexpr std::uint32_t footprint(const Mark& mark) {
  const std::uint32_t bytes =
      std::uint32_t{sizeof(Mark)} + prefix_bytes(mark.kind) + mark.header_bytes + mark.payload_bytes;
  return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
}

inline std::atomic_ref<Mark> mark_at(std::byte* record) {
  return std::atomic_ref(*reinterpret_cast<Mark*>(record));
}

// GCC refuses std::atomic_thread_fence under ThreadSanitizer.
inline void full_fence() { __sync_synchronize(); }

}  // namespace spindrift::shm
