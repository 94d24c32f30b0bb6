#pragma once

#include <cstdint>
#include <optional>

#include "message/requests.h"

namespace spindrift::message {

enum class Operation : std::uint8_t {
  kSend,
  kReceive,
  kRead,
  kWrite,
  kAtomic,
  kFetchingAtomic,
  // A peer acted on local memory. These have no ticket, and their tag is the key of the first range.
  kRemoteRead,
  kRemoteWrite,
  kRemoteAtomic,
  kRemoteFetchingAtomic,
};

enum class Status : std::uint8_t {
  kOk,
  kTruncated,
  kCancelled,
  kNoMessage,
  kPeerTimedOut,
  kPeerGone,  // closed or dead
  kBadKey,    // no such region, or no longer
  kOutOfRange,
  kNoAccess,
  kMessagesLost,  // a peer gave us up while it had messages for us
  kDeviceFailed,  // a copy to or from device memory has failed, here or at the peer
  kNoDeviceAtomics,
};

struct Completion {
  Ticket ticket;
  Operation operation = Operation::kSend;
  Status status = Status::kOk;
  bool buffer_released = false;  // the last completion of a multi-receive buffer
  bool carries_message = true;   // false when it only releases such a buffer
  link::PeerId peer = link::kAnyPeer;
  void* buffer = nullptr;            // where a received message starts
  std::uint64_t bytes = 0;           // placed; for a peek, the message's length
  std::uint64_t overflow_bytes = 0;  // that did not fit
  std::uint64_t tag = 0;
  std::optional<std::uint64_t> remote_data;
};

class CompletionSink {
 public:
  // Must not post or cancel.
  virtual void on_completion(const Completion& completion) = 0;

  // The memory of completions of incoming operations that the application has yet to read.
  virtual std::size_t unread_bytes() const { return 0; }

 protected:
  ~CompletionSink() = default;
};

}  // namespace spindrift::message
