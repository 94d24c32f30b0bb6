#include "message/receiver.h"

#include <algorithm>
#include <utility>

#include "message/fragments.h"

namespace spindrift::message {
namespace {

std::uint64_t claim_key(const ReceiveRequest& request) {
  return reinterpret_cast<std::uintptr_t>(request.ticket.context);
}

}  // namespace

Receiver::Receiver(SharedState& shared, CreditLedger& credit)
    : shared_(shared), credit_(credit), receives_(shared), inbounds_(shared.config.memory) {
  static_assert(sizeof(Inbound) + wire::kTinyBytes <= wire::kEnvelopeCostBytes / 2,
                "the rest is for an index");
}

PostResult Receiver::receive(const ReceiveRequest& request) {
  using Mode = ReceiveRequest::Mode;
  if (request.mode == Mode::kReceive || request.mode == Mode::kMultiReceive) [[likely]] {
    post(request);
  } else if (request.mode == Mode::kClaim || request.mode == Mode::kClaimDiscard) {
    return take_claimed(request);
  } else {
    peek(request);
  }
  return PostResult::kPosted;
}

[[gnu::flatten]] void Receiver::post(const ReceiveRequest& request) {
  Receive& receive = receives_.create(request);
  UnexpectedQueue& queue = unexpected_[request.tagged];
  while (UnexpectedEntry* entry = queue.find(receive.selector)) {
    const Placement placement = receives_.reserve(receive, entry->envelope.message_bytes);
    if (placement.receive == nullptr) return;
    const bool takes_more = receive.accepting;  // if not, assign() may end it
    queue.remove(*entry);
    assign(static_cast<Inbound&>(*entry), placement);
    if (!takes_more) return;
  }
  receives_.post(receive);
}

void Receiver::peek(const ReceiveRequest& request) {
  UnexpectedQueue& queue = unexpected_[request.tagged];
  UnexpectedEntry* entry = queue.find(selector_of(request));
  if (entry == nullptr) {
    const Status failure = receives_.hopeless(request.peer);
    if (request.peer != link::kAnyPeer && !shared_.peers[request.peer].failed()) {
      shared_.peers[request.peer].peeked = true;
      shared_.peers.watch(request.peer);
    }
    shared_.completions.on_completion({.ticket = request.ticket,
                                       .operation = Operation::kReceive,
                                       .status = failure == Status::kOk ? Status::kNoMessage : failure,
                                       .peer = request.peer,
                                       .tag = request.tag});
    return;
  }
  Completion completion = describe(request.ticket, entry->peer, entry->envelope);
  completion.bytes = entry->envelope.message_bytes;
  shared_.completions.on_completion(completion);
  if (request.mode == ReceiveRequest::Mode::kPeek) return;
  queue.remove(*entry);
  if (request.mode == ReceiveRequest::Mode::kPeekClaim) {
    claimed_.push_back(claim_key(request), *entry);
  } else {
    assign(static_cast<Inbound&>(*entry), {});
  }
}

PostResult Receiver::take_claimed(const ReceiveRequest& request) {
  auto* inbound = static_cast<Inbound*>(claimed_.pop_front(claim_key(request)));
  if (inbound == nullptr) return PostResult::kNotClaimed;
  if (request.mode == ReceiveRequest::Mode::kClaim) {
    assign(*inbound, receives_.reserve(receives_.create(request), inbound->envelope.message_bytes));
  } else {
    shared_.completions.on_completion(describe(request.ticket, inbound->peer, inbound->envelope));
    assign(*inbound, {});
  }
  return PostResult::kPosted;
}

// Flattened, like post(), with the rarer ways kept out of line: a small message then stays in registers.
[[gnu::flatten]] bool Receiver::on_envelope(link::PeerId id, Peer& peer, const wire::Envelope& envelope,
                                            const link::Fragment& fragment) {
  const std::uint32_t cost_bytes = wire::credit_cost(envelope.first_bytes);
  if (!credit_.charge(peer, cost_bytes)) return false;
  const Placement placement = receives_.match(id, envelope);
  if (placement.receive != nullptr && placement.stage() == nullptr &&
      fragment.bytes == envelope.message_bytes && fragment.remote == nullptr &&
      !envelope.has(wire::Envelope::kAnswerFlags)) [[likely]] {
    place(fragment, placement.destination());
    receives_.complete(placement, id, envelope, Status::kOk);
  } else {
    admit(id, envelope, fragment, placement);
  }
  credit_.review(id, peer, cost_bytes, envelope.has(wire::Envelope::kShortOfCredit));
  return true;
}

[[gnu::noinline]] void Receiver::admit(link::PeerId id, const wire::Envelope& envelope,
                                       const link::Fragment& fragment, const Placement& placement) {
  Inbound& inbound = inbounds_.create();
  inbound.peer = id;
  inbound.envelope = envelope;
  inbound.first_missing_bytes = envelope.first_bytes;
  incomplete_.push_back(inbound);
  ++shared_.peers[id].partial_arrivals;
  ++shared_.peers[id].kept_messages;
  // One that asks for an answer or a grant is kept, so that its sender learns that no receive took it.
  const bool dropped = closing_ && envelope.whole() && !envelope.has(wire::Envelope::kAnswerFlags);
  if (placement.receive != nullptr || dropped) {
    inbound.matched = true;
    inbound.placement = placement;
    grant_rest(inbound);
  } else {
    credit_.hold(wire::credit_cost(envelope.first_bytes));
    inbound.stored = shared_.buffers.acquire(envelope.first_bytes);
    unexpected_[envelope.has(wire::Envelope::kTagged)].add(inbound);
    ++shared_.statistics.unexpected_messages;
  }
  gather(inbound, fragment);
  if (inbound.first_missing_bytes == 0) return advance(inbound);
  arriving_[peer_key(id, envelope.number)] = &inbound;
  ++shared_.peers[id].arriving_messages;
}

bool Receiver::on_more_of_first_part(link::PeerId id, std::uint32_t number, const link::Fragment& fragment) {
  const std::uint64_t key = peer_key(id, number);
  const auto entry = arriving_.find(key);
  if (entry == arriving_.end()) return false;
  Inbound& inbound = *entry->second;
  if (!is_part_of(fragment, inbound.envelope.first_bytes) || fragment.bytes > inbound.first_missing_bytes) {
    return false;
  }
  gather(inbound, fragment);
  if (inbound.first_missing_bytes == 0) {
    advance(inbound);
    arriving_.erase(key);
    Peer& peer = shared_.peers[id];
    --peer.arriving_messages;
    answer_flush(id, peer);
  }
  return true;
}

bool Receiver::on_bulk(link::PeerId id, const wire::Bulk& bulk, const link::Fragment& fragment) {
  Inbound* inbound = granted_.find(id, bulk.receive_id);
  if (inbound == nullptr) return false;
  const std::uint64_t first_bytes = inbound->envelope.first_bytes;
  const link::Payload rest =
      inbound->placement.destination().slice(first_bytes, inbound->placement.bytes - first_bytes);
  if (!is_part_of(fragment, rest.size()) || fragment.bytes > inbound->granted_missing_bytes) return false;
  inbound->granted_missing_bytes -= place(fragment, rest, inbound->placement.stage());
  if (inbound->granted_missing_bytes == 0) {
    granted_.remove(inbound->receive_id);
    advance(*inbound);
  }
  return true;
}

bool Receiver::on_flush(link::PeerId id, Peer& peer, const wire::Flush& flush) {
  if (peer.flush_waits) return false;
  peer.flush_waits = true;
  peer.flush_id = flush.operation_id;
  answer_flush(id, peer);
  return true;
}

void Receiver::answer_flush(link::PeerId id, Peer& peer) {
  if (peer.arriving_messages == 0 && std::exchange(peer.flush_waits, false)) {
    shared_.peers.tell(id, wire::Answer{.operation_id = peer.flush_id});
  }
}

// A message that lacks bytes keeps its place in the queue, and fails the receive that takes it. Were it
// dropped, that receive would silently get the sender's next message.
void Receiver::on_peer_failed(link::PeerId id) {
  Peer& peer = shared_.peers[id];
  for (Inbound* next = incomplete_.front(); next != nullptr;) {
    Inbound& inbound = *std::exchange(next, incomplete_.next(*next));
    if (inbound.peer != id) continue;
    expect_no_more(inbound);
    inbound.failure = peer.failure;
    if (inbound.first_missing_bytes > 0) arriving_.erase(peer_key(id, inbound.envelope.number));
    if (inbound.granted_missing_bytes > 0) granted_.remove(inbound.receive_id);
    drop_stored(inbound);
    if (inbound.matched) finish(inbound);
  }
  if (!peer.closed) receives_.fail_directed(id, peer.failure);
}

// Holes in the store are filled there, so that the receive's buffer never shows them.
void Receiver::gather(Inbound& inbound, const link::Fragment& fragment) {
  const auto end = static_cast<std::uint32_t>(fragment.offset + fragment.bytes);
  const bool stores = !inbound.matched || fragment.offset < inbound.stored_end;
  const std::uint64_t bytes =
      stores ? place(fragment, inbound.stored.payload())
             : place(fragment, inbound.placement.destination(), inbound.placement.stage());
  inbound.first_missing_bytes -= static_cast<std::uint32_t>(bytes);
  if (stores && bytes > 0) inbound.stored_end = std::max(inbound.stored_end, end);
}

void Receiver::drop_stored(Inbound& inbound) {
  if (inbound.stored.empty()) return;
  const std::uint32_t cost_bytes = wire::credit_cost(inbound.stored.size()) - wire::kEnvelopeCostBytes;
  shared_.buffers.release(inbound.stored);
  credit_.release(cost_bytes);
}

[[gnu::noinline]] void Receiver::assign(Inbound& inbound, const Placement& placement) {
  inbound.matched = true;
  inbound.placement = placement;
  credit_.release(wire::kEnvelopeCostBytes);
  if (inbound.failure != Status::kOk) return finish(inbound);
  grant_rest(inbound);
  advance(inbound);
}

void Receiver::grant_rest(Inbound& inbound) {
  const wire::Envelope& envelope = inbound.envelope;
  if (envelope.whole()) return;
  if (inbound.placement.bytes > envelope.first_bytes) {
    inbound.granted_missing_bytes = inbound.placement.bytes - envelope.first_bytes;
    inbound.receive_id = granted_.add(inbound);
  }
  shared_.peers.tell(inbound.peer, wire::Grant{.operation_id = envelope.operation_id,
                                               .receive_id = inbound.receive_id,
                                               .bytes = inbound.granted_missing_bytes});
}

void Receiver::advance(Inbound& inbound) {
  if (inbound.first_missing_bytes > 0) return;
  wire::Envelope& envelope = inbound.envelope;
  if (inbound.matched) {
    if (!inbound.stored.empty()) {
      place({.bytes = inbound.stored_end, .data = inbound.stored.data()}, inbound.placement.destination(),
            inbound.placement.stage());
      drop_stored(inbound);
    }
    if (inbound.granted_missing_bytes > 0) return;
    inbound.placement.stage() == nullptr ? finish(inbound) : await_landing(inbound);
  } else if (envelope.whole()) {
    expect_no_more(inbound);
    if (envelope.has(wire::Envelope::kAnswerWhenProcessed)) {
      shared_.peers.tell(inbound.peer, wire::Answer{.operation_id = envelope.operation_id});
      envelope.flags &= static_cast<std::uint8_t>(~wire::Envelope::kAnswerFlags);
    }
  }
}

// It needs no more of its sender, but a fence still waits for it.
void Receiver::await_landing(Inbound& inbound) {
  expect_no_more(inbound);
  ++shared_.peers[inbound.peer].arriving_messages;
  shared_.landings.await(*inbound.placement.stage(), inbound.placement.destination(),
                         [this, &inbound](bool intact) {
                           const link::PeerId id = inbound.peer;
                           if (!intact) inbound.failure = Status::kDeviceFailed;
                           finish(inbound);
                           Peer& peer = shared_.peers[id];
                           --peer.arriving_messages;
                           answer_flush(id, peer);
                         });
}

void Receiver::finish(Inbound& inbound) {
  if (inbound.envelope.has(wire::Envelope::kAnswerFlags)) {
    shared_.peers.tell(inbound.peer, wire::Answer{.operation_id = inbound.envelope.operation_id});
  }
  if (inbound.placement.receive != nullptr) {
    receives_.complete(inbound.placement, inbound.peer, inbound.envelope, inbound.failure);
  }
  expect_no_more(inbound);
  --shared_.peers[inbound.peer].kept_messages;
  inbounds_.destroy(inbound);
}

void Receiver::expect_no_more(Inbound& inbound) {
  if (!IntrusiveList<Inbound, Incomplete>::linked(inbound)) return;
  IntrusiveList<Inbound, Incomplete>::remove(inbound);
  --shared_.peers[inbound.peer].partial_arrivals;
}

}  // namespace spindrift::message
