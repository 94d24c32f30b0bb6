#pragma once

// The operations that can be posted. A request is read during the call; its iovecs are copied, and the memory
// that they name is used until the completion.

#include <sys/uio.h>

#include <cstdint>
#include <optional>
#include <span>

#include "link/peer_directory.h"

namespace spindrift::staging {
class Stage;
}

namespace spindrift::message {

inline constexpr std::size_t kMaxInjectBytes = 8192;
inline constexpr std::size_t kMaxRemoteIovs = 4;
inline constexpr std::size_t kMaxAtomicBytes = 4096;  // of the target, in one operation
// Reads, writes and atomics up to this size act on a peer's memory in the order in which they were posted.
inline constexpr std::size_t kMaxOrderedBytes = 8192;

// Comes back unchanged in the operation's completion.
struct Ticket {
  void* context = nullptr;
  std::uint64_t flags = 0;
};

// What a completion promises.
enum class CompletionLevel : std::uint8_t {
  kBufferReusable,
  kTransmitted,  // the peer's endpoint has every byte
  kProcessed,    // as kDelivered, but a message may also wait there, whole, for its receive
  kDelivered,    // the bytes are in the peer's receive buffer or region, or the receive discarded them
};

// What every outgoing operation has.
struct Outgoing {
  link::PeerId peer = link::kSelf;
  std::span<const iovec> iovs;      // at most link::kMaxIovs
  staging::Stage* stage = nullptr;  // if any of them is device memory; never for an inject or an atomic
  Ticket ticket;
  std::optional<std::uint64_t> remote_data;  // for the peer's completion
  CompletionLevel level = CompletionLevel::kBufferReusable;
  bool inject = false;  // `iovs` are reusable on return; at most kMaxInjectBytes
  bool fence = false;   // it, and all that follows, waits until earlier operations to this peer are processed
};

struct SendRequest : Outgoing {
  bool tagged = false;
  std::uint64_t tag = 0;
};

struct ReceiveRequest {
  enum class Mode : std::uint8_t {
    kReceive,
    kMultiReceive,  // one iovec that takes untagged messages until less than `min_free_bytes` are left
    kPeek,          // reports the first match, or Status::kNoMessage
    kPeekClaim,     // and keeps it for a later kClaim or kClaimDiscard with the same context
    kPeekDiscard,
    kClaim,
    kClaimDiscard,
  };

  link::PeerId peer = link::kAnyPeer;
  std::span<const iovec> iovs;
  staging::Stage* stage = nullptr;  // if any of them is device memory
  Ticket ticket;
  Mode mode = Mode::kReceive;
  bool tagged = false;
  std::uint64_t tag = 0;
  std::uint64_t ignore = 0;  // tag bits that need not match
  std::size_t min_free_bytes = 0;
};

struct RemoteRange {
  std::uint64_t key = 0;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};

// A read or a write. The ranges, at most kMaxRemoteIovs, are as long together as `iovs`.
struct RmaRequest : Outgoing {
  std::span<const RemoteRange> remote;
};

// The numbers are on the wire.
enum class AtomicType : std::uint8_t {
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat,
  kDouble,
  kFloatComplex,
  kDoubleComplex,
  kLongDouble,
  kLongDoubleComplex,
  kInt128,
  kUint128,
};

enum class AtomicOp : std::uint8_t {
  kMin,
  kMax,
  kSum,
  kProduct,
  kLogicalOr,
  kLogicalAnd,
  kBitOr,
  kBitAnd,
  kLogicalXor,
  kBitXor,
  kRead,
  kWrite,
  kSwapIfEqual,
  kSwapIfNotEqual,
  kSwapIfLessOrEqual,
  kSwapIfLess,
  kSwapIfGreaterOrEqual,
  kSwapIfGreater,
  kMaskedSwap,
};

// `iovs` hold the operands (none for kRead). All lengths are in bytes.
struct AtomicRequest : RmaRequest {
  AtomicType type = AtomicType::kUint64;
  AtomicOp op = AtomicOp::kSum;
  std::span<const iovec> compare;  // for the swaps
  std::span<const iovec> result;   // empty unless the old values are wanted
};

enum class PostResult : std::uint8_t {
  kPosted,      // exactly one completion follows, perhaps during the call (several for a multi-receive)
  kTryAgain,    // after polling
  kNotClaimed,  // no message is claimed for this context
  // Only for an inject without a context, whose error completion would name nothing.
  kPeerTimedOut,
  kPeerGone,
};

}  // namespace spindrift::message
