#include "message/messenger.h"

#include "message/fragments.h"
#include "message/initiator.h"
#include "message/order.h"
#include "message/receiver.h"
#include "message/shared_state.h"
#include "message/target.h"
#include "wire/record.h"
#include "wire/record_access.h"
#include "wire/record_envelope.h"

namespace spindrift::message {

// The layer's parts, and the way of each record to the part that handles it: in turn, if it has a number.
class Messenger::Parts {
 public:
  Parts(const Config& config, link::Router& router, link::Sink& whole, RegionTable& regions,
        CompletionSink& completions)
      : shared(config, router, whole, completions),
        credit(shared),
        order(shared),
        initiator(shared),
        receiver(shared, credit),
        target(shared, credit, order, regions) {}
  ~Parts() {
    shared.landings.settle();
    shared.lender.abandon_all();
  }

  bool dispatch(link::PeerId id, Peer& peer, const link::Fragment& fragment) {
    const wire::RecordType type = wire::record_type(fragment.header);
    if (type == wire::RecordType::kShortMessage || type == wire::RecordType::kMessage) [[likely]] {
      return on_message(id, peer, fragment);
    }
    return dispatch_other(id, peer, fragment);
  }

  [[gnu::noinline]] void replay(link::PeerId id, Peer& peer) {
    order.replay(id, peer, [&](const link::Fragment& fragment) {
      if (!dispatch(id, peer, fragment)) ++shared.statistics.stashed_fragments_rejected;
    });
  }

  SharedState shared;
  CreditLedger credit;
  Order order;
  Initiator initiator;
  Receiver receiver;
  Target target;

 private:
  bool on_message(link::PeerId id, Peer& peer, const link::Fragment& fragment) {
    wire::Envelope envelope;
    if (!wire::decode(fragment.header, fragment.bytes, envelope) ||
        !is_part_of(fragment, envelope.first_bytes)) {
      return false;
    }
    if (!Order::is_due(peer, envelope.number)) [[unlikely]] {
      return order.stash_if_early(id, peer, envelope.number, fragment) ||
             receiver.on_more_of_first_part(id, envelope.number, fragment);
    }
    if (!receiver.on_envelope(id, peer, envelope, fragment)) return false;
    Order::end_turn(peer);
    return true;
  }

  bool on_access(link::PeerId id, Peer& peer, const link::Fragment& fragment) {
    wire::Access access;
    if (!wire::decode(fragment.header, access) || !Target::makes_sense(access, fragment)) return false;
    if (access.numbered() && !Order::is_due(peer, access.number))
      return order.stash_if_early(id, peer, access.number, fragment);
    const Target::Progress progress = target.on_access(id, access, fragment);
    if (progress == Target::Progress::kCarriedOut && access.numbered()) Order::end_turn(peer);
    return progress != Target::Progress::kRejected;
  }

  bool on_flush(link::PeerId id, Peer& peer, const wire::Flush& flush, const link::Fragment& fragment) {
    if (!Order::is_due(peer, flush.number)) return order.stash_if_early(id, peer, flush.number, fragment);
    if (!receiver.on_flush(id, peer, flush)) return false;
    Order::end_turn(peer);
    return true;
  }

  // For records that have no payload.
  template <typename Header>
  static std::optional<Header> decode_bare(const link::Fragment& fragment) {
    return is_part_of(fragment, 0) ? wire::decode_fixed<Header>(fragment.header) : std::nullopt;
  }

  [[gnu::noinline]] bool dispatch_other(link::PeerId id, Peer& peer, const link::Fragment& fragment) {
    switch (wire::record_type(fragment.header)) {
      case wire::RecordType::kBulk: {
        const auto bulk = wire::decode_fixed<wire::Bulk>(fragment.header);
        return bulk && receiver.on_bulk(id, *bulk, fragment);
      }
      case wire::RecordType::kReply: {
        const auto reply = wire::decode_fixed<wire::Reply>(fragment.header);
        return reply && initiator.on_reply(id, *reply, fragment);
      }
      case wire::RecordType::kGrant: {
        const auto grant = decode_bare<wire::Grant>(fragment);
        return grant && initiator.on_grant(id, *grant);
      }
      case wire::RecordType::kCredit: {
        const auto raise = decode_bare<wire::Credit>(fragment);
        return raise && initiator.on_credit(id, *raise);
      }
      case wire::RecordType::kCreditRequest: {
        const auto request = decode_bare<wire::CreditRequest>(fragment);
        return request && credit.on_request(id, peer, *request);
      }
      case wire::RecordType::kCreditRecall: {
        const auto recall = decode_bare<wire::CreditRecall>(fragment);
        if (recall) initiator.on_credit_recall(id);
        return recall.has_value();
      }
      case wire::RecordType::kCreditReturn: {
        const auto returned = decode_bare<wire::CreditReturn>(fragment);
        return returned && credit.on_return(peer, *returned);
      }
      case wire::RecordType::kAnswer: {
        const auto answer = decode_bare<wire::Answer>(fragment);
        return answer && initiator.on_answer(id, *answer);
      }
      case wire::RecordType::kFlush: {
        const auto flush = decode_bare<wire::Flush>(fragment);
        return flush && on_flush(id, peer, *flush, fragment);
      }
      default:
        return on_access(id, peer, fragment);  // which rejects unknown types
    }
  }
};

Messenger::Messenger(const Config& config, link::Router& router, RegionTable& regions,
                     CompletionSink& completions)
    : parts_(std::make_unique<Parts>(config, router, *this, regions, completions)) {}

Messenger::~Messenger() = default;

PostResult Messenger::send(const SendRequest& request) { return parts_->initiator.send(request); }
PostResult Messenger::receive(const ReceiveRequest& request) { return parts_->receiver.receive(request); }
PostResult Messenger::read(const RmaRequest& request) { return parts_->initiator.read(request); }
PostResult Messenger::write(const RmaRequest& request) { return parts_->initiator.write(request); }
PostResult Messenger::atomic(const AtomicRequest& request) { return parts_->initiator.atomic(request); }
bool Messenger::cancel(void* context) { return parts_->receiver.cancel(context); }
bool Messenger::owes_data() const { return parts_->initiator.owes_data(); }
void Messenger::begin_closing() { parts_->receiver.begin_closing(); }
bool Messenger::senders_wait() const { return parts_->credit.senders_wait(); }
void Messenger::on_application_poll(Nanos now) { parts_->credit.on_application_poll(now); }
bool Messenger::awaits_copies() const {
  return parts_->shared.lender.downloads() || !parts_->shared.landings.empty();
}

std::optional<link::PeerId> Messenger::poll_copies() {
  parts_->shared.landings.poll();
  return parts_->shared.lender.poll();
}

void Messenger::report(CounterSink& sink) const { parts_->shared.statistics.report(sink); }

bool Messenger::on_fragment(link::PeerId peer, const link::Fragment& fragment) {
  Peer& state = parts_->shared.peers[peer];
  if (state.failed() || !parts_->dispatch(peer, state, fragment)) return false;
  if (Order::has_stashed(state)) parts_->replay(peer, state);
  return true;
}

void Messenger::on_loan_returned(link::PeerId /*peer*/, link::Loan& loan, bool delivered) {
  if (loan.is_piece) {
    parts_->shared.lender.on_piece_returned(loan, delivered);
  } else if (wire::record_type(loan.header) == wire::RecordType::kReply) {
    parts_->target.on_loan_returned(loan, delivered);
  } else {
    parts_->initiator.on_loan_returned(loan, delivered);
  }
}

bool Messenger::waits_for(link::PeerId peer) {
  Peer& state = parts_->shared.peers[peer];
  // A fruitless peek counts once, since a program that waits by peeking soon peeks again.
  state.watched = std::exchange(state.peeked, false) || state.started_operations > 0 || state.deferring ||
                  state.asked_for_credit || state.directed_receives > 0 || state.partial_arrivals > 0 ||
                  Order::holds_back(state);
  return state.watched;
}

bool Messenger::holds_for(link::PeerId peer) {
  return parts_->shared.peers[peer].deferring || parts_->shared.lender.holds_for(peer);
}

void Messenger::end_receives_from(link::PeerId peer) {
  Peer& state = parts_->shared.peers[peer];
  if (std::exchange(state.closed, false) && state.directed_receives > 0)
    parts_->receiver.on_peer_failed(peer);
}

bool Messenger::forget(link::PeerId peer) {
  Peer& state = parts_->shared.peers[peer];
  if (state.directed_receives > 0 || state.kept_messages > 0) return false;
  state = Peer();
  return true;
}

void Messenger::on_peer_failed(link::PeerId peer, link::PeerFailure failure) {
  Peer& state = parts_->shared.peers[peer];
  if (state.failed()) return;
  state.failure = failure == link::PeerFailure::kTimedOut  ? Status::kPeerTimedOut
                  : failure == link::PeerFailure::kAborted ? Status::kDeviceFailed
                                                           : Status::kPeerGone;
  state.closed = failure == link::PeerFailure::kClosed;
  // Nothing may land after its operation has failed, and one that has all its bytes still succeeds.
  parts_->shared.landings.settle();
  parts_->shared.landings.poll();
  parts_->shared.lender.on_peer_failed(peer);
  parts_->credit.on_peer_failed(peer, state);
  parts_->order.on_peer_failed(peer);
  parts_->initiator.on_peer_failed(peer);
  parts_->receiver.on_peer_failed(peer);
  parts_->target.on_peer_failed(peer);
  if (failure == link::PeerFailure::kGaveUp) parts_->receiver.on_messages_lost();
}

}  // namespace spindrift::message
