#pragma once

// What one plugin sends to another. docs/nccl.md describes the exchanges.

#include <array>
#include <cstddef>
#include <cstdint>

#include "nccl/abi.h"

namespace spindrift::nccl {

inline constexpr std::size_t kMaxRails = 8;
inline constexpr std::size_t kMaxLanes = 16;
inline constexpr std::size_t kMaxStripes = 8;               // of one message
inline constexpr std::size_t kMaxGroup = 8;                 // buffers of one receive
inline constexpr std::size_t kMaxMessageBytes = INT32_MAX;  // `test` reports sizes as int
inline constexpr std::uint32_t kWireVersion = 0x5d4e'4302;

// Unique in an endpoint. Like every counter here, the first is just before the wrap, so that any run passes
// it.
using ConnectionId = std::uint32_t;
inline constexpr ConnectionId kConnectionIdMask = (1U << 20) - 1;
inline constexpr ConnectionId kNoConnection = kConnectionIdMask + 1;
inline constexpr ConnectionId kFirstConnectionId = kConnectionIdMask - 1;

// An endpoint's address on one rail, padded with zeros.
using RailAddress = std::array<std::byte, 96>;

// NCCL carries this from `listen` to `connect`.
struct Handle {
  std::uint32_t version;
  std::uint32_t protocol;
  std::uint64_t provider;  // a hash of its name and address format
  std::uint64_t token;     // random: names the listener, and tells its connections from earlier ones
  std::uint64_t ticket;    // `connect` keeps its place here between calls
  RailAddress address;     // of the first rail
};
static_assert(sizeof(Handle) <= abi::kHandleBytes);

// Sets up and watches over connections. Only the addresses of `rails` rails and then `lanes` lanes are sent.
struct ConnectionNotice {
  // A ping asks for a pong. A knock has only to be delivered. Either gets "gone" if its connection is.
  enum class Type : std::uint8_t { kHello, kWelcome, kPing, kPong, kKnock, kGone };

  std::uint64_t token;
  ConnectionId to;  // unused in a hello
  ConnectionId from;
  std::int32_t eager_bytes;  // the most that the notice's sender takes eagerly
  Type type;
  std::uint8_t rails;
  std::uint8_t lanes;
  std::uint8_t reserved;
  std::array<RailAddress, kMaxRails + kMaxLanes> addresses;

  static constexpr std::size_t bytes_for(std::size_t rails) {
    return offsetof(ConnectionNotice, addresses) + rails * sizeof(RailAddress);
  }
};

// The nth message with an NCCL tag goes to the nth buffer with that tag, in whatever order they arrive.
struct MessageId {
  std::int32_t tag;
  std::uint32_t ordinal;

  bool operator==(const MessageId&) const = default;
};
inline constexpr std::uint32_t kFirstOrdinal = -16U;

// A control message is a ConnectionId and, for each buffer of a receive, one of these up to the target of the
// last rail or lane.
struct ReceiveOffer {
  struct Target {
    std::uint64_t address;
    std::uint64_t key;
  };

  MessageId message;
  std::uint32_t bytes;
  std::uint32_t slot;
  std::array<Target, kMaxRails + kMaxLanes> targets;

  static constexpr std::size_t bytes_for(std::size_t rails) {
    return offsetof(ReceiveOffer, targets) + rails * sizeof(Target);
  }
};

// The payload follows.
struct EagerHeader {
  ConnectionId to;
  std::uint32_t reserved;
  MessageId message;
};

// The remote completion data of each write.
struct Stripe {
  std::uint64_t message_bytes : 32;
  std::uint64_t to : 20;
  std::uint64_t slot : 8;
  std::uint64_t stripes : 4;  // of the whole message
};
static_assert(abi::kMaxRequests * kMaxGroup == 1 << 8);

// libfabric tags. Control messages have none, so that no provider searches past their many buffers.
inline constexpr int kTagBits = 54;
inline constexpr std::uint64_t kNoticeTag = 1ULL << 52;
inline constexpr std::uint64_t kEagerTag = 2ULL << 52;
inline std::uint64_t data_tag(ConnectionId to, std::int32_t nccl_tag) {
  return std::uint64_t{to} << 32 | static_cast<std::uint32_t>(nccl_tag);
}

}  // namespace spindrift::nccl
