#include <algorithm>

#include "base/serial.h"
#include "message/initiator.h"
#include "wire/record_envelope.h"

namespace spindrift::message {
namespace {

// What one offloaded burst of packets holds.
constexpr std::uint64_t kRendezvousFirstBytes = 60 * kKiB;

static_assert(wire::kMaxShortBytes <= link::kMaxUncutBytes);

bool affords(const Peer& peer, std::uint64_t first_bytes) {
  return wire::credit_cost(first_bytes) <= peer.credit_limit - peer.credit_spent;
}

wire::Envelope envelope_of(const SendRequest& request, std::uint64_t bytes) {
  return {.flags = static_cast<std::uint8_t>((request.tagged ? wire::Envelope::kTagged : 0) |
                                             (request.remote_data ? wire::Envelope::kHasCqData : 0)),
          .tag = request.tag,
          .data = request.remote_data.value_or(0),
          .message_bytes = bytes};
}

// Gives the envelope its number, and pays for its first part.
void enter(wire::Envelope& envelope, std::uint64_t first_bytes, Peer& peer, Statistics& statistics) {
  envelope.number = peer.next_number++;
  envelope.first_bytes = static_cast<std::uint32_t>(first_bytes);
  peer.credit_spent += wire::credit_cost(first_bytes);
  peer.unflushed_messages = true;
  ++statistics.messages_sent;
  statistics.message_bytes_sent += envelope.message_bytes;
}

}  // namespace

PostResult Initiator::send(const SendRequest& request) {
  Peer& peer = commons_.peers[request.peer];
  const link::Payload payload(request.iovs);
  if (request.level != CompletionLevel::kBufferReusable || request.fence || peer.deferring || peer.failed() ||
      payload.size() > copy_limit_bytes_ || !affords(peer, payload.size())) [[unlikely]] {
    return send_slowly(request, payload.size());
  }
  link::Carrier& carrier = commons_.peers.carrier(request.peer);
  if (!carrier.has_room(request.peer)) return PostResult::kTryAgain;
  wire::Envelope envelope = envelope_of(request, payload.size());
  enter(envelope, payload.size(), peer, commons_.statistics);
  wire::EnvelopeBuffer header;
  carrier.send(request.peer, wire::encode(envelope, header), payload);
  commons_.completions.on_completion(
      {.ticket = request.ticket, .peer = request.peer, .bytes = payload.size(), .tag = request.tag});
  return PostResult::kPosted;
}

PostResult Initiator::send_slowly(const SendRequest& request, std::uint64_t bytes) {
  if (const auto result = turn_away(request, Operation::kSend)) return *result;
  const bool defer = must_defer(request);
  const bool leaves_whole = !defer && first_part_bytes(commons_.peers[request.peer], bytes) == bytes;
  if (request.inject && !leaves_whole && !can_hold(bytes)) return PostResult::kTryAgain;
  Outbound& outbound = create(request, Operation::kSend);
  outbound.envelope = envelope_of(request, bytes);
  if (request.inject && (!leaves_whole || request.level == CompletionLevel::kTransmitted))
    hold_source(outbound);
  launch(outbound, defer);
  return PostResult::kPosted;
}

std::uint64_t Initiator::wanted_first_bytes(std::uint64_t bytes) const {
  if (bytes <= whole_limit_bytes_) return bytes;
  return std::min(whole_limit_bytes_, kRendezvousFirstBytes) / kKiB * kKiB;
}

std::uint64_t Initiator::first_part_bytes(const Peer& peer, std::uint64_t bytes) const {
  const std::uint64_t wanted_bytes = wanted_first_bytes(bytes);
  return affords(peer, wanted_bytes) ? wanted_bytes : 0;
}

void Initiator::start_send(Outbound& outbound, Peer& peer) {
  wire::Envelope& envelope = outbound.envelope;
  const std::uint64_t first_bytes = first_part_bytes(peer, outbound.bytes);
  enter(envelope, first_bytes, peer, commons_.statistics);
  envelope.operation_id = outbound.id;
  if (outbound.level == CompletionLevel::kProcessed) envelope.flags |= wire::Envelope::kAnswerWhenProcessed;
  if (outbound.level == CompletionLevel::kDelivered) envelope.flags |= wire::Envelope::kAnswerWhenReceived;
  if (first_bytes < wanted_first_bytes(outbound.bytes)) {
    envelope.flags |= wire::Envelope::kShortOfCredit;
    ++commons_.statistics.envelope_only_sends;
  } else if (!envelope.whole()) {
    ++commons_.statistics.rendezvous_sends;
  }
  outbound.awaits_answer = envelope.has(wire::Envelope::kAnswerFlags);
  outbound.awaits_grant = !envelope.whole();

  // Programs count on small sends completing before their receive is posted, credit or not.
  const bool completes_early = outbound.awaits_grant && outbound.level == CompletionLevel::kBufferReusable;
  if (completes_early && outbound.held.empty() && outbound.bytes <= copy_limit_bytes_ &&
      can_hold(outbound.bytes)) {
    hold_source(outbound);
  }

  wire::EnvelopeBuffer buffer;
  const ByteView header = wire::encode(envelope, buffer);
  const link::Payload first_part = outbound.source().slice(0, first_bytes);
  link::Carrier& carrier = commons_.peers.carrier(outbound.peer);
  const bool copies =
      first_bytes <= copy_limit_bytes_ ||
      (envelope.whole() && first_bytes <= link::kMaxCopiedBytes && carrier.prefers_copy(outbound.peer));
  if (!copies || outbound.level == CompletionLevel::kTransmitted) {
    lend(outbound, header, first_part, false);
  } else {
    carrier.send(outbound.peer, header, first_part);
  }
  if (completes_early && !outbound.held.empty()) report(outbound);
}

bool Initiator::on_grant(link::PeerId id, const wire::Grant& grant) {
  Outbound* outbound = ids_.find(id, grant.operation_id);
  if (outbound == nullptr || !outbound->awaits_grant) return false;
  const std::uint64_t first_bytes = outbound->envelope.first_bytes;
  if (grant.bytes > outbound->bytes - first_bytes) return false;
  outbound->awaits_grant = false;
  if (grant.bytes > 0) {
    lend(*outbound, wire::bytes_of(wire::Bulk{.receive_id = grant.receive_id}),
         outbound->source().slice(first_bytes, grant.bytes), true);
  }
  on_progress(*outbound);
  return true;
}

bool Initiator::on_credit(link::PeerId id, const wire::Credit& credit) {
  Peer& peer = commons_.peers[id];
  if (serial_distance(peer.credit_limit, credit.limit) > 0) peer.credit_limit = credit.limit;
  return true;
}

}  // namespace spindrift::message
