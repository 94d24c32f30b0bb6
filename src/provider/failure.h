#pragma once

#include <rdma/fi_errno.h>

#include <cstdint>
#include <string>

#include "base/address.h"
#include "message/completion.h"

namespace spindrift::provider {

// What an error entry holds beyond a successful one.
struct ErrorDetails {
  message::Status status = message::Status::kOk;
  std::uint64_t overflow_bytes = 0;
  Locator peer;  // of no type when there is none
};

struct StatusMeaning {
  int error;
  const char* text;
};

constexpr StatusMeaning meaning_of(message::Status status) {
  using enum message::Status;
  switch (status) {
    case kOk:
      return {FI_SUCCESS, "success"};
    case kTruncated:
      return {FI_ETRUNC, "the message is longer than the receive buffer"};
    case kCancelled:
      return {FI_ECANCELED, "the operation was cancelled"};
    case kNoMessage:
      return {FI_ENOMSG, "no message matches"};
    case kPeerTimedOut:
      return {FI_ETIMEDOUT, "the peer was silent for FI_SPINDRIFT_PEER_TIMEOUT"};
    case kPeerGone:
      return {FI_ECONNRESET, "the peer has closed its endpoint or died"};
    case kBadKey:
      return {FI_EKEYREJECTED, "the peer has no memory region with this key"};
    case kOutOfRange:
      return {FI_EACCES, "the range is outside the peer's memory region"};
    case kNoAccess:
      return {FI_EACCES, "the peer's memory region does not allow this access"};
    case kMessagesLost:
      return {FI_ECONNABORTED, "a peer could not reach us for its timeout, and dropped its messages"};
    case kDeviceFailed:
      return {FI_EIO, "a copy to or from device memory has failed"};
    case kNoDeviceAtomics:
      return {FI_EOPNOTSUPP, "the peer's memory region is device memory, which takes no atomics"};
  }
  return {FI_EOTHER, "unknown error"};
}

inline std::string describe(const ErrorDetails& failure) {
  const std::string text = meaning_of(failure.status).text;
  return failure.peer.type == Locator::Type::kNone ? text : text + " (peer " + to_string(failure.peer) + ")";
}

}  // namespace spindrift::provider
