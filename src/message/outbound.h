#pragma once

#include <cstdint>
#include <optional>

#include "base/intrusive_list.h"
#include "link/carrier.h"
#include "message/buffer_pool.h"
#include "message/completion.h"
#include "message/device_lender.h"
#include "message/iov_copy.h"
#include "message/requests.h"
#include "wire/record_access.h"
#include "wire/record_envelope.h"

namespace spindrift::message {

struct AllOutbound;

// An outgoing operation that outlives the call that posted it.
struct Outbound : ListHook<>, ListHook<AllOutbound> {
  link::PeerId peer = link::kSelf;
  std::uint32_t id = 0;
  Operation operation = Operation::kSend;
  CompletionLevel level = CompletionLevel::kBufferReusable;
  bool fence = false;
  bool inject = false;
  Ticket ticket;
  std::uint64_t bytes = 0;

  // What it still waits for.
  bool started = false;
  bool awaits_grant = false;
  bool awaits_answer = false;   // or the last byte of its reply
  bool awaits_landing = false;  // of its reply, in device memory
  std::uint8_t open_loans = 0;
  std::uint64_t reply_missing_bytes = 0;

  bool answered = false;  // then `status` is the peer's word, whatever becomes of the loans
  bool lost_loan = false;
  bool reported = false;
  Status status = Status::kOk;

  std::uint32_t least_cost_bytes = 0;  // the credit without which it cannot start
  std::uint8_t numbered_loans = 0;     // of the open ones
  bool holds = false;
  Buffer held;  // a copy, which stands in for `local`
  IovCopy local;
  staging::Stage* stage = nullptr;  // of `local`, or of a read's `result`
  wire::Envelope envelope;          // of a send

  // Of a read, write or atomic.
  IovCopy result;
  wire::Access access;

  std::uint32_t number() const { return operation == Operation::kSend ? envelope.number : access.number; }
  link::Payload source() const { return held.empty() ? local.payload() : held.payload(); }
};

struct OutboundLoan : StagedLoan {
  Outbound* owner = nullptr;
};

}  // namespace spindrift::message
