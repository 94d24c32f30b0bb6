#include "message/target.h"

#include <algorithm>
#include <utility>

#include "message/atomic_ops.h"
#include "message/fragments.h"

namespace spindrift::message {
namespace {

AtomicType type_of(const wire::Access& access) { return static_cast<AtomicType>(access.atomic_type); }
AtomicOp op_of(const wire::Access& access) { return static_cast<AtomicOp>(access.atomic_op); }
bool is_atomic(const wire::Access& access) { return access.type == wire::RecordType::kAtomic; }
bool is_read(const wire::Access& access) { return access.type == wire::RecordType::kRead; }

// Of all its records together.
std::uint64_t payload_bytes_of(const wire::Access& access) {
  if (is_atomic(access)) return access.bytes * argument_arrays(op_of(access));
  return is_read(access) ? 0 : access.bytes;
}

Completion completion_of(link::PeerId id, const wire::Access& access) {
  Completion completion{.peer = id, .bytes = access.bytes, .remote_data = access.data};
  if (access.range_count > 0) completion.tag = access.ranges()[0].key;
  if (is_atomic(access)) {
    completion.operation = access.fetches ? Operation::kRemoteFetchingAtomic : Operation::kRemoteAtomic;
  } else {
    completion.operation = is_read(access) ? Operation::kRemoteRead : Operation::kRemoteWrite;
  }
  return completion;
}

// Where the next element's operand, compare value and old value are. Any of them may be absent.
struct AtomicCursor {
  const wire::Access& access;
  const std::byte* operands;
  const std::byte* compares;
  std::byte* old_values;

  void apply(ByteSpan elements) {
    apply_atomic(type_of(access), op_of(access), elements, operands, compares, old_values);
    if (operands != nullptr) operands += elements.size();
    if (compares != nullptr) compares += elements.size();
    if (old_values != nullptr) old_values += elements.size();
  }

  // A region's pieces may end in mid-element. Such an element is changed in a copy.
  void apply(const link::Payload& memory) {
    const std::size_t element_bytes = size_of(type_of(access));
    std::uint64_t done_bytes = 0;
    std::uint64_t piece_end = 0;
    memory.for_each_piece([&](ByteSpan piece) {
      piece_end += piece.size();
      if (done_bytes >= piece_end) return;
      const ByteSpan rest = piece.last(piece_end - done_bytes);
      const std::size_t whole_bytes = rest.size() / element_bytes * element_bytes;
      apply(rest.first(whole_bytes));
      done_bytes += whole_bytes;
      if (done_bytes == piece_end) return;
      std::array<std::byte, 2 * sizeof(long double)> copy;
      const link::Payload split = memory.slice(done_bytes, element_bytes);
      split.copy_to(copy.data());
      apply(ByteSpan(copy.data(), element_bytes));
      if (takes_operand(op_of(access))) split.copy_from(copy.data());
      done_bytes += element_bytes;
    });
  }
};

}  // namespace

Target::Target(SharedState& shared, CreditLedger& credit, Order& order, RegionTable& regions)
    : shared_(shared),
      credit_(credit),
      order_(order),
      regions_(regions),
      arriving_pool_(shared.config.memory),
      read_pool_(shared.config.memory) {}

// The regions outlive this object, so its leases have to end.
Target::~Target() {
  while (Arriving* arriving = arriving_.front()) destroy(*arriving);
  while (LongRead* read = reads_.front()) read_pool_.destroy(*read);
}

bool Target::makes_sense(const wire::Access& access, const link::Fragment& fragment) {
  if (is_atomic(access)) {
    if (!atomic_valid(type_of(access), op_of(access))) return false;
    for (const wire::Range& range : access.ranges()) {
      if (range.bytes % size_of(type_of(access)) != 0) return false;
    }
  } else if (!is_read(access) && !is_part_of(fragment, access.part_bytes())) {
    return false;
  }
  return is_part_of(fragment, payload_bytes_of(access));
}

Target::Resolved Target::resolve(const wire::Access& access) {
  const bool only_reads = is_read(access) || (is_atomic(access) && op_of(access) == AtomicOp::kRead);
  const bool reads = only_reads || access.fetches;
  Resolved resolved;
  for (std::size_t index = 0; index < access.range_count; ++index) {
    const wire::Range& range = access.ranges()[index];
    Region* region = regions_.find(range.key);
    if (region == nullptr) return {wire::Verdict::kBadKey};
    if ((reads && !region->remote_read) || (!only_reads && !region->remote_write)) {
      return {wire::Verdict::kNoAccess};
    }
    const std::uint64_t offset = range.address - region->base_address;
    if (range.address < region->base_address || offset > region->memory.size() ||
        range.bytes > region->memory.size() - offset) {
      return {wire::Verdict::kOutOfRange};
    }
    if (region->stage != nullptr) [[unlikely]] {
      if (is_atomic(access)) return {wire::Verdict::kNoDeviceAtomics};
      if (region->stage->failed()) return {wire::Verdict::kDeviceFailed};
      shared_.landings.use(*region->stage);
    }
    // A flag must not show before the data that was written to a device ahead of it.
    if (landing_writes_ > 0 && access.numbered() && access.updates()) [[unlikely]]
      shared_.landings.wait_for_all_but(region->stage);
    resolved.regions[index] = region;
    resolved.memory[index] = region->memory.payload().slice(offset, range.bytes);
  }
  return resolved;
}

Target::Progress Target::on_access(link::PeerId id, const wire::Access& access,
                                   const link::Fragment& fragment) {
  const bool gathers =
      fragment.bytes < payload_bytes_of(access) || (fragment.remote != nullptr && fragment.bytes > 0);
  if (gathers) {
    const auto entry = arriving_by_id_.find(peer_key(id, access.operation_id));
    if (entry != arriving_by_id_.end()) return gather(*entry->second, access, fragment);
  }
  Peer& peer = shared_.peers[id];
  if (access.updates() && !order_.expects_update(id, peer, access.update_number)) return Progress::kRejected;
  if (access.data) {
    if (!credit_.charge(peer, access.credit_cost())) return Progress::kRejected;
    credit_.review(id, peer, access.credit_cost(), false);
  }
  if (gathers) return gather(begin_arriving(id, access), access, fragment);
  if (is_read(access)) {
    serve_read(id, access);
  } else if (is_atomic(access)) {
    Buffer arguments = shared_.buffers.acquire(fragment.bytes);
    place(fragment, arguments.payload());
    serve_atomic(id, access, arguments.data());
    shared_.buffers.release(arguments);
  } else {
    const Resolved resolved = resolve(access);
    place(fragment, resolved.memory[access.part], resolved.stage(access.part));
    end_write(id, access, resolved);
  }
  return Progress::kCarriedOut;
}

Target::Arriving& Target::begin_arriving(link::PeerId id, const wire::Access& access) {
  Arriving& arriving = arriving_pool_.create();
  arriving.peer = id;
  arriving.access = access;
  arriving.missing_bytes = payload_bytes_of(access);
  arriving_.push_back(arriving);
  ++shared_.peers[id].partial_arrivals;
  arriving_by_id_[peer_key(id, access.operation_id)] = &arriving;
  if (is_atomic(access)) {
    arriving.arguments = shared_.buffers.acquire(arriving.missing_bytes);
    return arriving;
  }
  arriving.resolved = resolve(access);
  if (arriving.resolved.verdict != wire::Verdict::kDone) return arriving;
  for (std::size_t index = 0; index < access.range_count; ++index) {
    arriving.leases[index].resolved = &arriving.resolved;
    arriving.resolved.regions[index]->leases.push_back(arriving.leases[index]);
  }
  return arriving;
}

// What has come for its other ranges must not land later, over what the application has put there by then.
void Target::Arriving::WriteLease::revoke(const Remains& /*remains*/) {
  for (std::size_t index = 0; index < wire::kMaxRanges; ++index) {
    if (staging::Stage* stage = resolved->stage(index))
      stage->uploader().wait_for(stage->uploader().flush(resolved->memory[index]));
  }
  *resolved = {wire::Verdict::kBadKey};
}

// A refused write is answered at its end too, so that no fragment of it outlives its id.
Target::Progress Target::gather(Arriving& arriving, const wire::Access& access,
                                const link::Fragment& fragment) {
  const wire::Access& first = arriving.access;
  if (access.type != first.type || access.number != first.number ||
      payload_bytes_of(access) != payload_bytes_of(first) || fragment.bytes > arriving.missing_bytes) {
    return Progress::kRejected;
  }
  if (is_atomic(first)) {
    arriving.missing_bytes -= place(fragment, arriving.arguments.payload());
  } else {
    const Resolved& resolved = arriving.resolved;
    arriving.missing_bytes -= place(fragment, resolved.memory[access.part], resolved.stage(access.part));
  }
  if (arriving.missing_bytes > 0) return Progress::kLacksBytes;
  if (is_atomic(first)) {
    serve_atomic(arriving.peer, first, arriving.arguments.data());
  } else {
    end_write(arriving.peer, first, arriving.resolved);
  }
  destroy(arriving);
  return Progress::kCarriedOut;
}

void Target::destroy(Arriving& arriving) {
  arriving_by_id_.erase(peer_key(arriving.peer, arriving.access.operation_id));
  shared_.buffers.release(arriving.arguments);
  --shared_.peers[arriving.peer].partial_arrivals;
  arriving_pool_.destroy(arriving);
}

// Few writes have several ranges in device memory, so all but one are waited for here.
void Target::end_write(link::PeerId id, const wire::Access& access, const Resolved& resolved) {
  std::optional<std::size_t> awaited;
  bool others_intact = true;
  for (std::size_t index = 0; index < access.range_count; ++index) {
    staging::Stage* stage = resolved.stage(index);
    if (stage == nullptr) continue;
    if (!awaited) {
      awaited = index;
      continue;
    }
    stage->uploader().wait_for(stage->uploader().flush(resolved.memory[index]));
    others_intact = others_intact && !stage->failed();
  }
  if (!awaited) return answer(id, access, resolved.verdict);
  ++landing_writes_;
  shared_.landings.await(
      *resolved.stage(*awaited), resolved.memory[*awaited], [this, id, access, others_intact](bool intact) {
        --landing_writes_;
        answer(id, access, intact && others_intact ? wire::Verdict::kDone : wire::Verdict::kDeviceFailed);
      });
}

// It is copied, so that no later write shows in it.
void Target::serve_short_read(link::PeerId id, const wire::Access& access, const Resolved& resolved) {
  std::array<std::byte, wire::kMaxOrderedBytes> downloaded;
  const iovec room{downloaded.data(), downloaded.size()};
  std::array<link::Payload, wire::kMaxRanges> sources = resolved.memory;
  for (std::size_t index = 0, offset = 0; index < access.range_count; offset += sources[index++].size()) {
    staging::Stage* stage = resolved.stage(index);
    if (stage == nullptr) continue;
    stage->read(sources[index], downloaded.data() + offset);
    if (stage->failed()) return answer(id, access, wire::Verdict::kDeviceFailed);
    sources[index] = link::Payload(&room, offset, sources[index].size());
  }
  wire::Reply reply{.operation_id = access.operation_id};
  for (const link::Payload& source : sources) {
    if (!source.empty()) shared_.peers.carrier(id).send(id, wire::bytes_of(reply), source);
    reply.offset += source.size();
  }
  report(completion_of(id, access));
}

void Target::serve_read(link::PeerId id, const wire::Access& access) {
  const Resolved resolved = resolve(access);
  if (resolved.verdict != wire::Verdict::kDone || access.bytes == 0)
    return answer(id, access, resolved.verdict);
  if (access.bytes <= wire::kMaxOrderedBytes) return serve_short_read(id, access, resolved);
  LongRead& read = read_pool_.create();
  read.peer = id;
  read.lender = &shared_.lender;
  read.access = access;
  reads_.push_back(read);
  wire::Reply reply{.operation_id = access.operation_id};
  for (std::size_t index = 0; index < access.range_count; ++index) {
    const link::Payload& memory = resolved.memory[index];
    if (memory.empty()) continue;
    LongRead::Part& part = read.parts[read.open_loans++];
    set_record(part, wire::bytes_of(reply), memory);
    part.bulk = true;
    part.stage = resolved.stage(index);
    part.read = &read;
    part.still_reads = {memory.start(), memory.size()};
    resolved.regions[index]->leases.push_back(part);
    shared_.lender.lend(id, part);
    reply.offset += memory.size();
  }
}

// The read was allowed when it came and part of it may have arrived, so it goes on from a copy.
void Target::LongRead::Part::revoke(const Remains& remains) {
  snapshot = remains;
  snapshot_iov = {snapshot.get(), payload.size()};
  payload = link::Payload({&snapshot_iov, 1});
  read->lender->moved(read->peer, *this);
}

void Target::on_loan_returned(link::Loan& loan, bool delivered) {
  auto& part = static_cast<LongRead::Part&>(loan);
  IntrusiveList<Lease, Lease>::remove(part);
  LongRead& read = *part.read;
  read.delivered = read.delivered && delivered;
  if (--read.open_loans > 0) return;
  if (read.delivered) report(completion_of(read.peer, read.access));
  read_pool_.destroy(read);
}

void Target::serve_atomic(link::PeerId id, const wire::Access& access, const std::byte* arguments) {
  const Resolved resolved = resolve(access);
  if (resolved.verdict != wire::Verdict::kDone) return answer(id, access, resolved.verdict);
  Buffer old_values = shared_.buffers.acquire(access.fetches ? access.bytes : 0);
  AtomicCursor cursor{access, arguments, takes_compare(op_of(access)) ? arguments + access.bytes : nullptr,
                      old_values.data()};
  for (std::size_t index = 0; index < access.range_count; ++index) cursor.apply(resolved.memory[index]);
  if (old_values.empty()) return answer(id, access, wire::Verdict::kDone);
  const wire::Reply reply{.operation_id = access.operation_id};
  shared_.peers.carrier(id).send(id, wire::bytes_of(reply), old_values.payload());
  shared_.buffers.release(old_values);
  report(completion_of(id, access));
}

void Target::answer(link::PeerId id, const wire::Access& access, wire::Verdict verdict) {
  const Outcome outcome{access.operation_id, verdict, completion_of(id, access)};
  if (!access.updates()) return announce(outcome);
  order_.end_update(id, access.update_number, outcome, [this](const Outcome& due) { announce(due); });
}

void Target::announce(const Outcome& outcome) {
  shared_.peers.tell(outcome.completion.peer,
                     wire::Answer{.operation_id = outcome.operation_id, .verdict = outcome.verdict});
  if (outcome.verdict == wire::Verdict::kDone) {
    report(outcome.completion);
  } else {
    ++shared_.statistics.remote_accesses_refused;
  }
}

void Target::report(const Completion& completion) {
  Statistics& statistics = shared_.statistics;
  ++(completion.operation == Operation::kRemoteRead    ? statistics.remote_reads
     : completion.operation == Operation::kRemoteWrite ? statistics.remote_writes
                                                       : statistics.remote_atomics);
  shared_.completions.on_completion(completion);
}

void Target::on_peer_failed(link::PeerId id) {
  for (Arriving* next = arriving_.front(); next != nullptr;) {
    Arriving& arriving = *std::exchange(next, arriving_.next(*next));
    if (arriving.peer == id) destroy(arriving);
  }
}

}  // namespace spindrift::message
