#include <algorithm>

#include "message/atomic_ops.h"
#include "message/fragments.h"
#include "message/initiator.h"
#include "wire/record_access.h"

namespace spindrift::message {
namespace {

std::uint32_t cost_of(const RmaRequest& request) {
  return request.remote_data ? wire::kEnvelopeCostBytes : 0;
}

static_assert(kMaxInjectBytes <= kMaxOrderedBytes, "an injected write is copied, not lent");
static_assert(kMaxOrderedBytes == wire::kMaxOrderedBytes && kMaxAtomicBytes == wire::kMaxAtomicBytes);
static_assert(kMaxRemoteIovs == wire::kMaxRanges && wire::kMaxAccessHeaderBytes <= link::kMaxHeaderBytes);

}  // namespace

// `copied_bytes` have to be held if the operation is deferred.
std::optional<PostResult> Initiator::turn_away_access(const RmaRequest& request, Operation operation,
                                                      std::uint64_t copied_bytes) {
  if (const auto result = turn_away(request, operation)) return result;
  if (shared_.peers[request.peer].open_accesses == wire::kMaxOpenAccesses) return PostResult::kTryAgain;
  if (copied_bytes > 0 && must_defer(request, cost_of(request)) && !can_hold(copied_bytes))
    return try_again_with_credit(request.peer, cost_of(request));
  return std::nullopt;
}

Outbound& Initiator::create_access(const RmaRequest& request, Operation operation, wire::RecordType type) {
  Outbound& outbound = create(request, operation);
  ++shared_.peers[request.peer].open_accesses;
  wire::Access& access = outbound.access;
  access.type = type;
  access.operation_id = outbound.id;
  access.data = request.remote_data;
  for (const RemoteRange& range : request.remote) access.add({range.key, range.address, range.bytes});
  outbound.bytes = access.bytes;
  outbound.least_cost_bytes = access.credit_cost();
  return outbound;
}

PostResult Initiator::read(const RmaRequest& request) {
  if (const auto result = turn_away_access(request, Operation::kRead, 0)) return *result;
  Outbound& outbound = create_access(request, Operation::kRead, wire::RecordType::kRead);
  assert(outbound.bytes == outbound.local.size());
  outbound.result.assign(request.iovs);
  outbound.local.assign({});
  if (outbound.stage != nullptr) shared_.landings.use(*outbound.stage);
  ++shared_.statistics.reads;
  shared_.statistics.read_bytes += outbound.bytes;
  launch(outbound, must_defer(request, cost_of(request)));
  return PostResult::kPosted;
}

PostResult Initiator::write(const RmaRequest& request) {
  const std::uint64_t bytes = link::Payload(request.iovs).size();
  if (const auto result = turn_away_access(request, Operation::kWrite, request.inject ? bytes : 0)) {
    return *result;
  }
  const auto type = bytes <= kMaxOrderedBytes ? wire::RecordType::kWrite : wire::RecordType::kLongWrite;
  Outbound& outbound = create_access(request, Operation::kWrite, type);
  assert(outbound.bytes == bytes);
  const bool defer = must_defer(request, cost_of(request));
  if (defer && request.inject) hold_source(outbound);
  ++shared_.statistics.writes;
  shared_.statistics.write_bytes += bytes;
  launch(outbound, defer);
  return PostResult::kPosted;
}

PostResult Initiator::atomic(const AtomicRequest& request) {
  assert(atomic_valid(request.type, request.op));
  const bool fetches = !request.result.empty();
  const Operation operation = fetches ? Operation::kFetchingAtomic : Operation::kAtomic;
  const link::Payload operands = takes_operand(request.op) ? link::Payload(request.iovs) : link::Payload();
  const link::Payload compares = takes_compare(request.op) ? link::Payload(request.compare) : link::Payload();
  const std::uint64_t payload_bytes = operands.size() + compares.size();
  if (const auto result = turn_away_access(request, operation, payload_bytes)) return *result;

  Outbound& outbound = create_access(request, operation, wire::RecordType::kAtomic);
  outbound.access.fetches = fetches;
  outbound.access.atomic_type = static_cast<std::uint8_t>(request.type);
  outbound.access.atomic_op = static_cast<std::uint8_t>(request.op);
  outbound.result.assign(request.result);
  assert(outbound.bytes <= kMaxAtomicBytes && payload_bytes == outbound.bytes * argument_arrays(request.op));
  assert(!fetches || outbound.result.size() >= outbound.bytes);
  outbound.local.assign({});
  hold(outbound, payload_bytes);
  operands.copy_to(outbound.held.data());
  compares.copy_to(outbound.held.data() + operands.size());
  ++shared_.statistics.atomics;
  launch(outbound, must_defer(request, cost_of(request)));
  return PostResult::kPosted;
}

void Initiator::start_access(Outbound& outbound, Peer& peer) {
  wire::Access& access = outbound.access;
  if (access.numbered()) access.number = peer.next_number++;
  if (access.updates()) access.update_number = peer.next_update++;
  peer.credit_spent += access.credit_cost();
  outbound.awaits_answer = true;
  if (outbound.operation == Operation::kRead || access.fetches) outbound.reply_missing_bytes = outbound.bytes;
  if (outbound.operation == Operation::kWrite) {
    send_write(outbound);
  } else {
    wire::AccessBuffer header;
    shared_.peers.carrier(outbound.peer).send(outbound.peer, wire::encode(access, header), outbound.source());
  }
  drop_held(outbound);  // the carrier has its own copy
}

// One record for each range, so that no fragment spans two.
void Initiator::send_write(Outbound& outbound) {
  wire::Access& access = outbound.access;
  std::uint64_t offset = 0;
  do {
    const std::uint64_t bytes = access.part_bytes();
    if (bytes > 0 || (outbound.bytes == 0 && access.part == 0)) {
      wire::AccessBuffer buffer;
      const ByteView header = wire::encode(access, buffer);
      const link::Payload payload = outbound.source().slice(offset, bytes);
      if (access.numbered() && outbound.stage == nullptr) {
        shared_.peers.carrier(outbound.peer).send(outbound.peer, header, payload);
      } else {
        lend(outbound, header, payload, !access.numbered());
      }
    }
    offset += bytes;
  } while (++access.part < access.range_count);
}

bool Initiator::on_reply(link::PeerId id, const wire::Reply& reply, const link::Fragment& fragment) {
  Outbound* outbound = ids_.find(id, reply.operation_id);
  if (outbound == nullptr || !outbound->awaits_answer || reply.offset >= outbound->bytes) return false;
  const std::uint64_t rest_bytes = outbound->bytes - reply.offset;
  if (!is_part_of(fragment, rest_bytes) || fragment.bytes > outbound->reply_missing_bytes) return false;
  outbound->reply_missing_bytes -=
      place(fragment, outbound->result.payload().slice(reply.offset, rest_bytes), outbound->stage);
  if (outbound->reply_missing_bytes == 0) {
    outbound->awaits_answer = false;
    if (outbound->stage != nullptr) await_landing(*outbound);
    on_progress(*outbound);
  }
  return true;
}

void Initiator::await_landing(Outbound& outbound) {
  outbound.awaits_landing = true;
  shared_.landings.await(*outbound.stage, outbound.result.payload(), [this, &outbound](bool intact) {
    outbound.awaits_landing = false;
    if (!intact) outbound.status = Status::kDeviceFailed;
    on_progress(outbound);
  });
}

}  // namespace spindrift::message
