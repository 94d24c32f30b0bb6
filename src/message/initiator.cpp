#include "message/initiator.h"

#include <algorithm>
#include <utility>

#include "message/fragments.h"

namespace spindrift::message {
namespace {

// Up to here a copy costs less than waiting for a loan to come back.
constexpr std::uint64_t kMaxCopiedMessageBytes = 16 * kKiB;

std::size_t holding_bytes(std::uint64_t bytes) {
  return sizeof(Outbound) + BufferPool::footprint_bytes(bytes);
}

std::optional<Status> status_of(wire::Verdict verdict) {
  switch (verdict) {
    case wire::Verdict::kDone:
      return Status::kOk;
    case wire::Verdict::kBadKey:
      return Status::kBadKey;
    case wire::Verdict::kOutOfRange:
      return Status::kOutOfRange;
    case wire::Verdict::kNoAccess:
      return Status::kNoAccess;
    case wire::Verdict::kDeviceFailed:
      return Status::kDeviceFailed;
    case wire::Verdict::kNoDeviceAtomics:
      return Status::kNoDeviceAtomics;
  }
  return std::nullopt;
}

}  // namespace

Initiator::Initiator(SharedState& shared)
    : shared_(shared),
      whole_limit_bytes_(
          std::clamp<std::uint64_t>(shared.config.eager_bytes, wire::kTinyBytes, wire::kMaxFirstPartBytes)),
      copy_limit_bytes_(std::min(whole_limit_bytes_, kMaxCopiedMessageBytes)),
      outbounds_(shared.config.memory),
      loans_(shared.config.memory) {}

std::optional<PostResult> Initiator::turn_away(const Outgoing& request, Operation operation) {
  const bool device_failed = request.stage != nullptr && request.stage->failed();
  if (const Status failure = device_failed ? Status::kDeviceFailed : shared_.peers[request.peer].failure;
      failure != Status::kOk) {
    if (request.inject && request.ticket.context == nullptr)
      return failure == Status::kPeerTimedOut ? PostResult::kPeerTimedOut : PostResult::kPeerGone;
    shared_.completions.on_completion(
        {.ticket = request.ticket, .operation = operation, .status = failure, .peer = request.peer});
    return PostResult::kPosted;
  }
  if (ids_.full() || !shared_.peers.carrier(request.peer).has_room(request.peer))
    return PostResult::kTryAgain;
  return std::nullopt;
}

Outbound& Initiator::create(const Outgoing& request, Operation operation) {
  Outbound& outbound = outbounds_.create();
  outbound.peer = request.peer;
  outbound.id = ids_.add(outbound);
  outbound.operation = operation;
  outbound.level = request.level;
  outbound.fence = request.fence;
  outbound.inject = request.inject;
  outbound.ticket = request.ticket;
  outbound.local.assign(request.iovs);
  outbound.bytes = outbound.local.size();
  outbound.stage = outbound.bytes > 0 ? request.stage : nullptr;
  all_.push_back(outbound);
  return outbound;
}

bool Initiator::can_hold(std::uint64_t bytes) const {
  return held_bytes_ == 0 || held_bytes_ + holding_bytes(bytes) <= shared_.config.held_bytes;
}

void Initiator::hold(Outbound& outbound, std::uint64_t bytes) {
  outbound.held = shared_.buffers.acquire(bytes);
  outbound.holds = true;
  held_bytes_ += holding_bytes(bytes);
}

void Initiator::hold_source(Outbound& outbound) {
  hold(outbound, outbound.local.size());
  outbound.local.payload().copy_to(outbound.held.data());
}

void Initiator::drop_held(Outbound& outbound) {
  if (std::exchange(outbound.holds, false)) held_bytes_ -= holding_bytes(outbound.held.size());
  shared_.buffers.release(outbound.held);
}

bool Initiator::must_defer(const Outgoing& request, std::uint32_t cost_bytes) {
  const Peer& peer = shared_.peers[request.peer];
  return peer.deferring || cost_bytes > peer.credit_bytes() ||
         (request.fence && (peer.started_operations > 0 || peer.unflushed_messages));
}

void Initiator::ask_for_credit(link::PeerId id, std::uint32_t cost_bytes) {
  Peer& peer = shared_.peers[id];
  if (!std::exchange(peer.asked_for_credit, true))
    shared_.peers.tell(id, wire::CreditRequest{.limit = peer.credit_spent + cost_bytes});
}

void Initiator::on_credit_recall(link::PeerId id) {
  Peer& peer = shared_.peers[id];
  if (peer.deferring || peer.asked_for_credit) return;  // it is needed after all
  const std::uint32_t spare_bytes =
      peer.credit_bytes() - std::min(peer.credit_bytes(), wire::kBaseCreditBytes);
  peer.credit_spent += spare_bytes;
  shared_.peers.tell(id, wire::CreditReturn{.cost_bytes = spare_bytes});
}

// The copies that leave no room may all be for other peers, which need not ever take them.
PostResult Initiator::try_again_with_credit(link::PeerId id, std::uint32_t cost_bytes) {
  const Peer& peer = shared_.peers[id];
  if (!peer.deferring && cost_bytes > peer.credit_bytes()) ask_for_credit(id, cost_bytes);
  return PostResult::kTryAgain;
}

void Initiator::launch(Outbound& outbound, bool defer) {
  const link::PeerId id = outbound.peer;
  Peer& peer = shared_.peers[id];
  if (!defer) return start(outbound, peer);
  if (outbound.fence) ++peer.deferred_fences;
  if (outbound.fence) ++shared_.statistics.fence_waits;
  if (peer.deferred_fences == 0) ++shared_.statistics.credit_waits;
  deferred_.push_back(id, outbound);
  if (!std::exchange(peer.deferring, true)) start_deferred(id);
}

void Initiator::start(Outbound& outbound, Peer& peer) {
  assert(outbound.least_cost_bytes <= peer.credit_bytes());
  outbound.started = true;
  ++peer.started_operations;
  if (outbound.operation == Operation::kSend) {
    start_send(outbound, peer);
  } else {
    start_access(outbound, peer);
  }
  end_if_done(outbound);
}

void Initiator::start_deferred(link::PeerId id) {
  Peer& peer = shared_.peers[id];
  while (Outbound* outbound = deferred_.front(id)) {
    if (outbound->fence) {
      if (peer.started_operations > 0 || outbound->awaits_answer) return;
      if (peer.unflushed_messages) return start_flush(*outbound, peer);
    }
    if (outbound->least_cost_bytes > peer.credit_bytes())
      return ask_for_credit(id, outbound->least_cost_bytes);
    undefer(*outbound, peer);
    start(*outbound, peer);
  }
  assert(peer.deferred_fences == 0);
  peer.deferring = false;
}

void Initiator::undefer(Outbound& outbound, Peer& peer) {
  deferred_.remove(outbound.peer, outbound);
  if (outbound.fence) --peer.deferred_fences;
}

// Most messages are never answered, so a fence asks for one answer that covers them all. It borrows the id of
// the fenced operation, which has no other use for it yet.
void Initiator::start_flush(Outbound& fenced, Peer& peer) {
  fenced.awaits_answer = true;
  peer.unflushed_messages = false;
  shared_.peers.tell(fenced.peer, wire::Flush{.number = peer.next_number++, .operation_id = fenced.id});
}

void Initiator::lend(Outbound& outbound, ByteView header, const link::Payload& payload, bool bulk) {
  OutboundLoan& loan = loans_.create();
  set_record(loan, header, payload);
  loan.bulk = bulk;
  // A fence can ask the peer about first parts, but learns of granted bytes only from their loan.
  loan.may_be_copied = outbound.operation == Operation::kSend && outbound.envelope.whole() &&
                       outbound.level == CompletionLevel::kBufferReusable && outbound.stage == nullptr;
  loan.stage = outbound.stage;
  loan.owner = &outbound;
  ++outbound.open_loans;
  if (!bulk) ++outbound.numbered_loans;
  shared_.lender.lend(outbound.peer, loan);
}

bool Initiator::on_answer(link::PeerId id, const wire::Answer& answer) {
  Outbound* outbound = ids_.find(id, answer.operation_id);
  const std::optional<Status> status = status_of(answer.verdict);
  if (outbound == nullptr || !outbound->awaits_answer || !status) return false;
  const bool is_access = outbound->started && outbound->operation != Operation::kSend;
  if (*status == Status::kOk ? outbound->reply_missing_bytes > 0 : !is_access) return false;
  // A refusal comes in place of a reply. After part of one, uploads would still point into the operation.
  if (outbound->reply_missing_bytes > 0 && outbound->reply_missing_bytes < outbound->bytes) return false;
  outbound->awaits_answer = false;
  if (outbound->started) {
    outbound->answered = true;
    outbound->status = *status;
    on_progress(*outbound);
  } else {
    start_deferred(id);  // that was its flush
  }
  return true;
}

void Initiator::on_loan_returned(link::Loan& loan, bool delivered) {
  auto& returned = static_cast<OutboundLoan&>(loan);
  Outbound& outbound = *returned.owner;
  if (!returned.bulk) --outbound.numbered_loans;
  loans_.destroy(returned);
  --outbound.open_loans;
  if (!delivered) outbound.lost_loan = shared_.peers[outbound.peer].lost_loan = true;
  on_progress(outbound);
}

void Initiator::on_peer_failed(link::PeerId id) {
  Peer& peer = shared_.peers[id];
  peer.asked_for_credit = false;
  if (peer.started_operations == 0 && !peer.deferring) return;
  for (Outbound* next = all_.front(); next != nullptr;) {
    Outbound& outbound = *std::exchange(next, all_.next(*next));
    if (outbound.peer != id) continue;
    if (!outbound.started) undefer(outbound, peer);
    if (!outbound.answered) outbound.status = peer.failure;
    end(outbound);
  }
  peer.deferring = false;
}

// The peer handles numbered records in turn and reports writes in turn, so one that is on loan holds back all
// that was sent after it.
bool Initiator::owes_data() {
  for (Outbound* outbound = all_.front(); outbound != nullptr; outbound = all_.next(*outbound)) {
    const Peer& peer = shared_.peers[outbound->peer];
    if (outbound->holds && (outbound->reported || outbound->inject)) return true;
    if (outbound->numbered_loans > 0 && outbound->number() + 1 != peer.next_number) return true;
    if (outbound->operation == Operation::kWrite && outbound->open_loans > 0 &&
        static_cast<std::uint16_t>(outbound->access.update_number + 1) != peer.next_update)
      return true;
  }
  return false;
}

void Initiator::report(Outbound& outbound) {
  if (std::exchange(outbound.reported, true)) return;
  shared_.completions.on_completion({.ticket = outbound.ticket,
                                     .operation = outbound.operation,
                                     .status = outbound.status,
                                     .peer = outbound.peer,
                                     .bytes = outbound.status == Status::kOk ? outbound.bytes : 0,
                                     .tag = outbound.envelope.tag});
}

// One that lost a loan waits for on_peer_failed(), which knows the cause.
void Initiator::end_if_done(Outbound& outbound) {
  if (outbound.awaits_grant || outbound.awaits_answer || outbound.awaits_landing || outbound.open_loans > 0 ||
      outbound.lost_loan)
    return;
  end(outbound);
}

void Initiator::on_progress(Outbound& outbound) {
  const link::PeerId id = outbound.peer;
  end_if_done(outbound);
  const Peer& peer = shared_.peers[id];
  if (peer.deferring && !peer.lost_loan && !peer.failed()) start_deferred(id);
}

void Initiator::end(Outbound& outbound) {
  report(outbound);
  Peer& peer = shared_.peers[outbound.peer];
  if (outbound.started) --peer.started_operations;
  if (outbound.operation != Operation::kSend) --peer.open_accesses;
  drop_held(outbound);
  ids_.remove(outbound.id);
  outbounds_.destroy(outbound);
}

}  // namespace spindrift::message
