#include "message/messenger.h"

#include "base/serial.h"
#include "message/commons.h"
#include "message/fragments.h"
#include "message/initiator.h"
#include "message/receiver.h"
#include "message/stash.h"
#include "message/target.h"
#include "wire/record.h"
#include "wire/record_access.h"
#include "wire/record_envelope.h"

namespace spindrift::message {

// The layer's parts, and the way of each record to the part that handles it: in turn, if it has a number.
class Messenger::Parts {
 public:
  Parts(const Config& config, link::Router& router, RegionTable& regions, CompletionSink& completions)
      : commons(config, router, completions),
        initiator(commons),
        receiver(commons),
        target(commons, regions),
        stash(commons) {}

  bool dispatch(link::PeerId id, Peer& peer, const link::Fragment& fragment) {
    const wire::RecordType type = wire::record_type(fragment.header);
    if (type == wire::RecordType::kShortMessage || type == wire::RecordType::kMessage) [[likely]] {
      return on_message(id, peer, fragment);
    }
    return dispatch_other(id, peer, fragment);
  }

  [[gnu::noinline]] void replay(link::PeerId id, Peer& peer) {
    stash.replay(id, peer, [&](const link::Fragment& fragment) {
      if (!dispatch(id, peer, fragment)) ++commons.statistics.stashed_fragments_rejected;
    });
  }

  Commons commons;
  Initiator initiator;
  Receiver receiver;
  Target target;
  Stash stash;

 private:
  bool on_message(link::PeerId id, Peer& peer, const link::Fragment& fragment) {
    wire::Envelope envelope;
    if (!wire::decode(fragment.header, fragment.bytes, envelope) ||
        !is_part_of(fragment, envelope.first_bytes)) {
      return false;
    }
    if (envelope.number == peer.expected_number) [[likely]] {
      return receiver.on_envelope(id, peer, envelope, fragment);
    }
    return stash_if_early(id, peer, envelope.number, fragment) ||
           receiver.on_more_of_first_part(id, envelope.number, fragment);
  }

  bool on_access(link::PeerId id, const Peer& peer, const link::Fragment& fragment) {
    wire::Access access;
    if (!wire::decode(fragment.header, access) || !Target::makes_sense(access, fragment)) return false;
    if (!access.numbered() || access.number == peer.expected_number)
      return target.on_access(id, access, fragment);
    return stash_if_early(id, peer, access.number, fragment);
  }

  bool on_flush(link::PeerId id, Peer& peer, const wire::Flush& flush, const link::Fragment& fragment) {
    if (flush.number == peer.expected_number) return receiver.on_flush(id, peer, flush);
    return stash_if_early(id, peer, flush.number, fragment);
  }

  bool stash_if_early(link::PeerId id, const Peer& peer, std::uint32_t number,
                      const link::Fragment& fragment) {
    if (serial_distance(peer.expected_number, number) < 0) return false;
    stash.keep(id, number, fragment);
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
        const auto credit = decode_bare<wire::Credit>(fragment);
        return credit && initiator.on_credit(id, *credit);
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
    : parts_(std::make_unique<Parts>(config, router, regions, completions)) {}

Messenger::~Messenger() = default;

PostResult Messenger::send(const SendRequest& request) { return parts_->initiator.send(request); }
PostResult Messenger::receive(const ReceiveRequest& request) { return parts_->receiver.receive(request); }
PostResult Messenger::read(const RmaRequest& request) { return parts_->initiator.read(request); }
PostResult Messenger::write(const RmaRequest& request) { return parts_->initiator.write(request); }
PostResult Messenger::atomic(const AtomicRequest& request) { return parts_->initiator.atomic(request); }
bool Messenger::cancel(void* context) { return parts_->receiver.cancel(context); }
bool Messenger::owes_data() const { return parts_->initiator.owes_data(); }
void Messenger::report(CounterSink& sink) const { parts_->commons.statistics.report(sink); }

bool Messenger::on_fragment(link::PeerId peer, const link::Fragment& fragment) {
  Peer& state = parts_->commons.peers[peer];
  const std::uint32_t expected_number = state.expected_number;
  if (state.failed() || !parts_->dispatch(peer, state, fragment)) return false;
  if (state.stashed_fragments > 0 && state.expected_number != expected_number) parts_->replay(peer, state);
  return true;
}

void Messenger::on_loan_returned(link::PeerId /*peer*/, link::Loan& loan, bool delivered) {
  if (wire::record_type(loan.header) == wire::RecordType::kReply) {
    parts_->target.on_loan_returned(loan, delivered);
  } else {
    parts_->initiator.on_loan_returned(loan, delivered);
  }
}

bool Messenger::waits_for(link::PeerId peer) {
  Peer& state = parts_->commons.peers[peer];
  // A fruitless peek counts once, since a program that waits by peeking soon peeks again.
  state.watched = std::exchange(state.peeked, false) || state.started_operations > 0 || state.deferring ||
                  state.directed_receives > 0 || state.partial_arrivals > 0 || state.stashed_fragments > 0;
  return state.watched;
}

void Messenger::end_receives_from(link::PeerId peer) {
  Peer& state = parts_->commons.peers[peer];
  if (std::exchange(state.closed, false) && state.directed_receives > 0)
    parts_->receiver.on_peer_failed(peer);
}

bool Messenger::forget(link::PeerId peer) {
  Peer& state = parts_->commons.peers[peer];
  if (state.directed_receives > 0 || state.kept_messages > 0 || state.starved) return false;
  state = Peer();
  return true;
}

void Messenger::on_peer_failed(link::PeerId peer, link::PeerFailure failure) {
  Peer& state = parts_->commons.peers[peer];
  if (state.failed()) return;
  state.failure = failure == link::PeerFailure::kTimedOut ? Status::kPeerTimedOut : Status::kPeerGone;
  state.closed = failure == link::PeerFailure::kClosed;
  parts_->stash.on_peer_failed(peer);
  parts_->initiator.on_peer_failed(peer);
  parts_->receiver.on_peer_failed(peer);
  parts_->target.on_peer_failed(peer);
}

}  // namespace spindrift::message
