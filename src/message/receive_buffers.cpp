#include "message/receive_buffers.h"

#include <algorithm>
#include <utility>

namespace spindrift::message {

Selector selector_of(const ReceiveRequest& request) {
  if (!request.tagged) return {.peer = request.peer};
  return {request.tag | request.ignore, request.ignore, request.peer};
}

Completion describe(const Ticket& ticket, link::PeerId sender, const wire::Envelope& envelope) {
  Completion completion{
      .ticket = ticket, .operation = Operation::kReceive, .peer = sender, .tag = envelope.tag};
  if (envelope.has(wire::Envelope::kHasCqData)) completion.remote_data = envelope.data;
  return completion;
}

Receive& ReceiveBuffers::create(const ReceiveRequest& request) {
  Receive& receive = receives_.create();
  receive.selector = selector_of(request);
  receive.ticket = request.ticket;
  receive.tagged = request.tagged;
  receive.multi = request.mode == ReceiveRequest::Mode::kMultiReceive;
  receive.min_free_bytes = request.min_free_bytes;
  receive.buffer.assign(request.iovs);
  receive.stage = request.stage;
  if (request.stage != nullptr) [[unlikely]] {
    shared_.landings.use(*request.stage);
  }
  if (request.peer != link::kAnyPeer) ++shared_.peers[request.peer].directed_receives;
  return receive;
}

void ReceiveBuffers::post(Receive& receive) {
  if (const Status failure = hopeless(receive.selector.peer); failure != Status::kOk) [[unlikely]] {
    return retire(receive, failure);
  }
  posted_[receive.tagged].add(receive);
  const link::PeerId source = receive.selector.peer;
  if (source != link::kAnyPeer && !shared_.peers[source].failed()) shared_.peers.watch(source);
}

void ReceiveBuffers::destroy(Receive& receive) {
  if (receive.selector.peer != link::kAnyPeer) --shared_.peers[receive.selector.peer].directed_receives;
  receives_.destroy(receive);
}

// Programs often keep a receive posted for a peer that finishes first, and cancel it at their own end.
Status ReceiveBuffers::hopeless(link::PeerId source) {
  if (source == link::kAnyPeer)
    return std::exchange(loss_unreported_, false) ? Status::kMessagesLost : Status::kOk;
  const Peer& peer = shared_.peers[source];
  return peer.closed ? Status::kOk : peer.failure;
}

Placement ReceiveBuffers::match(link::PeerId sender, const wire::Envelope& envelope) {
  PostedQueue& queue = posted_[envelope.has(wire::Envelope::kTagged)];
  while (PostedEntry* entry = queue.find(sender, envelope.tag)) {
    const Placement placement = reserve(static_cast<Receive&>(*entry), envelope.message_bytes);
    if (placement.receive != nullptr) return placement;
  }
  return {};
}

Placement ReceiveBuffers::reserve(Receive& receive, std::uint64_t message_bytes) {
  const std::uint64_t free_bytes = receive.buffer.size() - receive.used_bytes;
  if (message_bytes > free_bytes && receive.used_bytes > 0) [[unlikely]] {
    retire(receive, Status::kOk);
    return {};
  }
  const Placement placement{&receive, receive.used_bytes, std::min(message_bytes, free_bytes)};
  receive.used_bytes += placement.bytes;
  ++receive.open_messages;
  if (!receive.multi || free_bytes - placement.bytes < std::max<std::uint64_t>(receive.min_free_bytes, 1)) {
    stop_accepting(receive);
  }
  return placement;
}

void ReceiveBuffers::complete(const Placement& placement, link::PeerId sender, const wire::Envelope& envelope,
                              Status status) {
  Receive& receive = *placement.receive;
  Completion completion = describe(receive.ticket, sender, envelope);
  completion.status = status;
  completion.buffer = receive.buffer.start() + placement.offset;
  if (status == Status::kOk) [[likely]] {
    completion.bytes = placement.bytes;
    ++shared_.statistics.messages_received;
    shared_.statistics.message_bytes_received += placement.bytes;
    if (placement.bytes < envelope.message_bytes) [[unlikely]] {
      completion.status = Status::kTruncated;
      completion.overflow_bytes = envelope.message_bytes - placement.bytes;
      ++shared_.statistics.truncated_receives;
    }
  }
  const bool last = --receive.open_messages == 0 && !receive.accepting;
  completion.buffer_released = receive.multi && last && receive.ending == Status::kOk;
  shared_.completions.on_completion(completion);
  if (!last) return;
  if (receive.ending == Status::kOk) {
    destroy(receive);
  } else {
    end_without_message(receive);
  }
}

bool ReceiveBuffers::cancel(void* context) {
  const auto cancel_if_named = [&](PostedEntry& entry) {
    auto& receive = static_cast<Receive&>(entry);
    if (receive.ticket.context != context) return false;
    retire(receive, Status::kCancelled);
    return true;
  };
  return posted_[0].visit_until(cancel_if_named) || posted_[1].visit_until(cancel_if_named);
}

void ReceiveBuffers::fail_directed(link::PeerId id, Status failure) {
  for (PostedQueue& queue : posted_) {
    queue.visit_until([&](PostedEntry& entry) {
      if (entry.selector.peer == id) retire(static_cast<Receive&>(entry), failure);
      return false;
    });
  }
}

void ReceiveBuffers::fail_undirected() {
  const std::size_t receives = receives_.in_use();
  fail_directed(link::kAnyPeer, Status::kMessagesLost);
  loss_unreported_ = receives_.in_use() == receives;
}

void ReceiveBuffers::stop_accepting(Receive& receive) {
  receive.accepting = false;
  posted_[receive.tagged].remove(receive);
}

[[gnu::noinline]] void ReceiveBuffers::retire(Receive& receive, Status ending) {
  stop_accepting(receive);
  receive.ending = ending;
  if (receive.open_messages == 0) end_without_message(receive);
}

[[gnu::noinline]] void ReceiveBuffers::end_without_message(Receive& receive) {
  shared_.completions.on_completion({.ticket = receive.ticket,
                                     .operation = Operation::kReceive,
                                     .status = receive.ending,
                                     .buffer_released = receive.multi,
                                     .carries_message = !receive.multi,
                                     .peer = receive.selector.peer,
                                     .buffer = receive.buffer.start(),
                                     .tag = receive.selector.tag & ~receive.selector.ignore});
  destroy(receive);
}

}  // namespace spindrift::message
