// Reads, writes and atomics.

#include "stack/model.h"

namespace spindrift::test {
namespace {

constexpr std::uint64_t kBaseAddress = 0x7000'0000;
constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

bool is_long(Model::Kind kind) { return kind == Model::Kind::kLongWrite || kind == Model::Kind::kLongRead; }

std::uint64_t word_at(ByteView bytes, std::size_t offset) {
  return ByteReader(bytes.subspan(offset)).read<std::uint64_t>();
}

}  // namespace

void Model::add_region(Life& life, std::uint64_t key, ByteSpan memory, bool takes_atomics) {
  if (!life.alive()) return;
  const auto iovs = split(memory);
  life.endpoint->regions().add({.key = key,
                                .iovs = iovs,
                                .base_address = kBaseAddress,
                                .remote_read = true,
                                .remote_write = true,
                                .stage = takes_atomics ? nullptr : some_stage(life)});
}

// A region's key is the id of the first operation that needed it.
message::RemoteRange Model::place_access(Op& op) {
  if (op.kind == Kind::kCount) return {kCounterKey, kBaseAddress, kWordBytes};
  if (is_long(op.kind)) {
    op.region = op.kind == Kind::kLongRead ? copy_of(content_of(op.id, op.bytes)) : scribbles(op.bytes);
    add_region(*op.peer, op.id, op.region, false);
    return {op.id, kBaseAddress, op.bytes};
  }
  Channel& channel = *op.channel;
  if (channel.lane.empty()) {
    channel.lane = channel.expected = copy_of(content_of(op.id + 1, kLaneBytes));
    channel.lane_key = op.id;
    add_region(*op.peer, op.id, channel.lane, channel.takes_atomics);
  }
  // Mostly near the start, where they overlap.
  const std::size_t spare_words =
      std::min<std::size_t>((kLaneBytes - op.bytes) / kWordBytes, 1U << random_.below(11));
  return {channel.lane_key,
          kBaseAddress + kWordBytes * random_.below(static_cast<std::uint32_t>(spare_words)), op.bytes};
}

void Model::access(Life& from, Life& to, Kind kind, std::size_t bytes) {
  bool atomic = kind == Kind::kAdd || kind == Kind::kSwap || kind == Kind::kCount;
  const bool reads = kind == Kind::kRead || kind == Kind::kLongRead;
  if (atomic) {
    bytes = kind == Kind::kCount ? kWordBytes
                                 : bytes % message::kMaxAtomicBytes / kWordBytes * kWordBytes + kWordBytes;
  } else {
    bytes =
        is_long(kind) ? bytes + message::kMaxOrderedBytes + 1 : std::min(bytes, message::kMaxOrderedBytes);
  }
  Op& op = begin(kind, from, &to, bytes);
  if (std::exchange(kind, op.kind) != op.kind) atomic = false;
  const message::RemoteRange whole = place_access(op);
  const std::size_t offset = whole.address - kBaseAddress;
  const std::size_t cut = random_.below(static_cast<std::uint32_t>(bytes + 1)) / kWordBytes * kWordBytes;
  const std::array<message::RemoteRange, 2> ranges = {
      {{whole.key, whole.address, cut}, {whole.key, whole.address + cut, bytes - cut}}};

  if (!reads) op.source = copy_of(content_of(op.id, bytes));
  if (kind == Kind::kCount) ByteWriter(op.source).write(std::uint64_t{1});
  if (reads || kind == Kind::kSwap || (atomic && random_.chance(0.7))) op.result = scribbles(bytes);
  op.fetches = !op.result.empty() || reads;
  Bytes compare;
  if (kind == Kind::kSwap) {
    compare = copy_of(ByteView(op.channel->expected).subspan(offset, bytes));
    compare[random_.below(static_cast<std::uint32_t>(bytes))] ^= std::byte{random_.chance(0.5)};
  }
  const Bytes operands = is_long(kind) ? Bytes() : op.source;  // the source is gone if it fails at once

  const auto sources = split(op.source);
  const auto results = split(op.result);
  const auto compares = split(compare);
  message::AtomicRequest request{{outgoing(op, reads ? results : sources), ranges}};
  request.op = kind == Kind::kSwap ? message::AtomicOp::kSwapIfEqual : message::AtomicOp::kSum;
  request.compare = compares;
  if (!op.result.empty()) request.result = results;
  message::Messenger& messenger = from.endpoint->messenger();
  const auto result = atomic  ? messenger.atomic(request)
                      : reads ? messenger.read(request)
                              : messenger.write(request);
  if (end_post(op, result, request.inject) && !is_long(kind) && kind != Kind::kCount) {
    predict(op, ByteSpan(op.channel->expected).subspan(offset, bytes), operands, compare);
  }
}

void Model::predict(Op& op, ByteSpan memory, ByteView operands, ByteView compare) {
  if (!op.result.empty()) op.expected = copy_of(memory);
  if (op.kind == Kind::kWrite) ByteWriter(memory).append(operands);
  if (op.kind != Kind::kAdd && op.kind != Kind::kSwap) return;
  for (std::size_t at = 0; at < memory.size(); at += kWordBytes) {
    const std::uint64_t old = word_at(memory, at);
    const std::uint64_t operand = word_at(operands, at);
    const bool adds = op.kind == Kind::kAdd;
    ByteWriter(memory.subspan(at)).write(adds ? old + operand : old == word_at(compare, at) ? operand : old);
  }
}

void Model::remove_a_region(Life& at) {
  for (Op& op : operations_) {
    if (op.peer != &at || op.region.empty() || op.status || random_.chance(0.5)) continue;
    if (note_) note_("removing the region of " + describe(op));
    at.endpoint->regions().remove(op.id);
    op.region_removed = true;
    return release(op.region);
  }
}

void Model::check_execution(Life& life, const message::Completion& completion, Life* peer) {
  const std::size_t id = completion.remote_data.value_or(kNone);
  if (id >= operations_.size() || operations_[id].channel == nullptr || operations_[id].peer != &life ||
      operations_[id].owner != peer || operations_[id].bytes != completion.bytes) {
    return require(false, "only what was posted is carried out");
  }
  Op& op = operations_[id];
  if (note_) note_("carried out " + describe(op));
  require(!std::exchange(op.executed, true), "an access is carried out once", id);
  if (op.kind == Kind::kCount) ++life.counted;
  if (op.kind == Kind::kLongWrite && !op.region_removed) {
    require(same_bytes(op.region, content_of(id, op.bytes)), "a write is whole when it is reported", id);
    ByteWriter(op.region).append(scribbles(op.bytes));
  }
  if (!is_long(op.kind)) {
    // The report of one that fetches nothing may be held back. What they all do to memory is checked apart.
    require(std::exchange(op.channel->last_executed[op.fetches], id) < id,
            "short accesses are reported in order", id);
  }
  if (!op.fence && op.kind != Kind::kWrite && op.kind != Kind::kLongWrite) return;
  for (const std::size_t earlier_id : op.channel->operations) {
    const Op& earlier = operations_[earlier_id];
    require(
        earlier_id >= id || earlier.kind != Kind::kLongWrite || earlier.executed || earlier.region_removed,
        "writes and fenced accesses are reported after earlier writes", id);
  }
}

void Model::check_access(Op& op) {
  if (!op.succeeded()) {
    return require(op.status == message::Status::kBadKey && op.region_removed, "a valid access is allowed",
                   op.id);
  }
  if (op.kind == Kind::kLongRead) {
    return require(same_bytes(op.result, content_of(op.id, op.bytes)), "a read gets the region's bytes",
                   op.id);
  }
  require(op.executed, "an access completes after it is carried out", op.id);
  if (op.kind != Kind::kCount) {
    require(same_bytes(op.result, op.expected), "an access fetches what the earlier ones left", op.id);
  } else if (!op.result.empty()) {
    const std::uint64_t count = word_at(op.result, 0);
    require(count < op.peer->counter && op.peer->counts_fetched.insert(count).second,
            "each count is fetched once", op.id);
  }
}

void Model::check_memory() {
  for (const Life& life : lives_)
    require(life.counter == life.counted || (life.counter > life.counted && life.may_hold_reports()),
            "a counter has had each addition once");
  for (const Channel& channel : channels_) {
    const bool all_executed = std::ranges::all_of(channel.operations, [&](std::size_t id) {
      const Op& op = operations_[id];
      return op.executed || op.kind == Kind::kSend || is_long(op.kind);
    });
    require(!all_executed || same_bytes(channel.lane, channel.expected),
            "memory holds what was written to it");
  }
  for (const Op& op : operations_) {
    if (op.kind != Kind::kLongWrite || !op.executed || op.region_removed) continue;
    require(same_bytes(op.region, scribbles(op.bytes)), "nothing lands after a write is reported", op.id);
  }
}

}  // namespace spindrift::test
