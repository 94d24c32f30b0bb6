#include <algorithm>
#include <bit>

#include "base/serial.h"
#include "message/initiator.h"
#include "wire/record_envelope.h"

namespace spindrift::message {
namespace {

// What one offloaded burst of packets holds.
constexpr std::uint64_t kRendezvousFirstBytes = 60 * kKiB;

static_assert(wire::kMaxShortBytes <= link::kMaxUncutBytes);

// The longest first part of a long message that the credit covers.
std::uint64_t affordable_bytes(const Peer& peer) {
  return std::bit_floor(peer.credit_bytes() - wire::kEnvelopeCostBytes) / kKiB * kKiB;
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
  assert(wire::credit_cost(first_bytes) <= peer.credit_bytes());
  envelope.number = peer.next_number++;
  envelope.first_bytes = static_cast<std::uint32_t>(first_bytes);
  peer.credit_spent += wire::credit_cost(first_bytes);
  peer.unflushed_messages = true;
  ++statistics.messages_sent;
  statistics.message_bytes_sent += envelope.message_bytes;
}

}  // namespace

PostResult Initiator::send(const SendRequest& request) {
  Peer& peer = shared_.peers[request.peer];
  const link::Payload payload(request.iovs);
  if (request.level != CompletionLevel::kBufferReusable || request.fence || peer.deferring || peer.failed() ||
      request.stage != nullptr || payload.size() > copy_limit_bytes_ ||
      wire::credit_cost(payload.size()) > peer.credit_bytes()) [[unlikely]] {
    return send_slowly(request, payload.size());
  }
  link::Carrier& carrier = shared_.peers.carrier(request.peer);
  if (!carrier.has_room(request.peer)) return PostResult::kTryAgain;
  wire::Envelope envelope = envelope_of(request, payload.size());
  enter(envelope, payload.size(), peer, shared_.statistics);
  wire::EnvelopeBuffer header;
  carrier.send(request.peer, wire::encode(envelope, header), payload);
  shared_.completions.on_completion(
      {.ticket = request.ticket, .peer = request.peer, .bytes = payload.size(), .tag = request.tag});
  return PostResult::kPosted;
}

PostResult Initiator::send_slowly(const SendRequest& request, std::uint64_t bytes) {
  if (const auto result = turn_away(request, Operation::kSend)) return *result;
  const std::uint32_t cost_bytes = least_send_cost(bytes);
  const bool defer = must_defer(request, cost_bytes);
  const bool lingers = defer || bytes > whole_limit_bytes_;
  if (request.inject && lingers && !can_hold(bytes)) return try_again_with_credit(request.peer, cost_bytes);
  Outbound& outbound = create(request, Operation::kSend);
  outbound.envelope = envelope_of(request, bytes);
  outbound.least_cost_bytes = cost_bytes;

  // Programs count on small sends completing at once. Behind a fence, a read may yet fill the buffer.
  const bool reusable = request.level == CompletionLevel::kBufferReusable;
  const bool fenced = request.fence || shared_.peers[request.peer].deferred_fences > 0;
  const bool copies = request.inject ? lingers || request.level == CompletionLevel::kTransmitted
                                     : defer && reusable && !fenced && outbound.stage == nullptr &&
                                           bytes <= copy_limit_bytes_ && can_hold(bytes);
  if (copies) hold_source(outbound);
  if (copies && reusable && !fenced) report(outbound);
  launch(outbound, defer);
  return PostResult::kPosted;
}

// A message within the eager limit leaves whole or not at all. Of a longer one, the envelope will do.
std::uint32_t Initiator::least_send_cost(std::uint64_t bytes) const {
  return wire::credit_cost(bytes <= whole_limit_bytes_ ? bytes : 0);
}

// The first part of a long message keeps the carrier busy until the grant can be here.
std::uint64_t Initiator::wanted_first_bytes(const link::Carrier& carrier, const Outbound& outbound) const {
  if (outbound.bytes <= whole_limit_bytes_) return outbound.bytes;
  // From a device, the rest has to be downloaded as well.
  const std::uint64_t download_bytes =
      outbound.stage == nullptr ? 0 : outbound.stage->downloader().buffer_bytes();
  const std::uint64_t bytes = std::clamp<std::uint64_t>(
      carrier.round_trip_room_bytes(outbound.peer) + download_bytes,
      std::min(whole_limit_bytes_, kRendezvousFirstBytes), wire::kMaxFirstPartBytes);
  return outbound.bytes <= bytes ? outbound.bytes : bytes / kKiB * kKiB;
}

void Initiator::start_send(Outbound& outbound, Peer& peer) {
  wire::Envelope& envelope = outbound.envelope;
  link::Carrier& carrier = shared_.peers.carrier(outbound.peer);
  const std::uint64_t wanted_bytes = wanted_first_bytes(carrier, outbound);
  const std::uint64_t first_bytes =
      wire::credit_cost(wanted_bytes) <= peer.credit_bytes() ? wanted_bytes : affordable_bytes(peer);
  enter(envelope, first_bytes, peer, shared_.statistics);
  envelope.operation_id = outbound.id;
  if (outbound.level == CompletionLevel::kProcessed) envelope.flags |= wire::Envelope::kAnswerWhenProcessed;
  if (outbound.level == CompletionLevel::kDelivered) envelope.flags |= wire::Envelope::kAnswerWhenReceived;
  if (first_bytes < wanted_bytes) {
    envelope.flags |= wire::Envelope::kShortOfCredit;
    ++shared_.statistics.envelope_only_sends;
  } else if (!envelope.whole()) {
    ++shared_.statistics.rendezvous_sends;
  }
  outbound.awaits_answer = envelope.has(wire::Envelope::kAnswerFlags);
  outbound.awaits_grant = !envelope.whole();

  wire::EnvelopeBuffer buffer;
  const ByteView header = wire::encode(envelope, buffer);
  const link::Payload first_part = outbound.source().slice(0, first_bytes);
  const bool copies =
      first_bytes <= copy_limit_bytes_ ||
      (envelope.whole() && first_bytes <= link::kMaxCopiedBytes && carrier.prefers_copy(outbound.peer));
  if (!copies || outbound.stage != nullptr || outbound.level == CompletionLevel::kTransmitted) {
    lend(outbound, header, first_part, false);
  } else {
    carrier.send(outbound.peer, header, first_part);
  }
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
  Peer& peer = shared_.peers[id];
  if (serial_distance(peer.credit_limit, credit.limit) <= 0) return true;
  peer.credit_limit = credit.limit;
  peer.asked_for_credit = false;
  if (peer.deferring && !peer.lost_loan) start_deferred(id);
  return true;
}

}  // namespace spindrift::message
