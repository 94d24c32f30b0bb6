// Lives, failures and messages.

#include "stack/model.h"

#include "support/pattern.h"

namespace spindrift::test {
namespace {

using message::CompletionLevel;
using message::Status;

// A tag is one of a few values, below the id of its send, which every receive ignores.
constexpr std::uint64_t kTags = 4;
constexpr std::uint64_t kIdBits = ~(kTags - 1);

bool blames_peer(Status status) { return status == Status::kPeerTimedOut || status == Status::kPeerGone; }

}  // namespace

Model::Model(std::uint64_t seed, Notes note) : random_(seed), note_(std::move(note)) {
  // No real operation has the id zero.
  operations_.push_back({.owner = &nobody_, .status = Status::kCancelled});
}

Life& Model::begin_life(std::size_t host, std::unique_ptr<VirtualEndpoint> endpoint,
                        VirtualFabric::Host& place, const message::Config& config) {
  Life& life = lives_.emplace_back(
      Life{lives_.size(), host, place.directory.address(link::kSelf), std::move(endpoint)});
  const auto forgotten = [this, &life](std::uint64_t peer) {
    const Pair pair(life.number, find_life(peer)->number);
    if (note_) note_("life " + std::to_string(pair.first) + " forgets " + std::to_string(pair.second));
    open_channels_.erase(pair);
    forgettings_ += failures_.erase(pair);
  };
  life.endpoint->open(place, config,
                      {[this, &life](const message::Completion& completion, std::uint64_t peer) {
                         on_completion(life, completion, find_life(peer));
                       },
                       [this, &life](std::uint64_t peer, link::PeerFailure failure) {
                         on_failure(life, *find_life(peer), failure);
                       },
                       forgotten});
  add_region(life, kCounterKey, std::as_writable_bytes(std::span(&life.counter, 1)), true);
  return life;
}

Life* Model::find_life(std::uint64_t incarnation) {
  for (Life& life : lives_) {
    if (life.address.incarnation == incarnation) return &life;
  }
  return nullptr;
}

void Model::excuse(const Life& one, const Life& other) {
  excused_.insert({{one.number, other.number}, {other.number, one.number}});
}

bool Model::in_touch(const Life& one, const Life& other) const {
  return one.alive() && other.alive() && !one.closed && !other.closed &&
         !excused_.contains({one.number, other.number});
}

void Model::on_failure(Life& life, Life& peer, link::PeerFailure failure) {
  if (note_) note_("life " + std::to_string(life.number) + " gives up on " + std::to_string(peer.number));
  require(failure == link::PeerFailure::kClosed ? peer.closed : !in_touch(life, peer),
          "a peer that is alive and within reach is not given up");
  life.saw_a_failure = true;
  life.was_given_up |= failure == link::PeerFailure::kGaveUp;
  require(failures_.emplace(life.number, peer.number).second, "a peer fails once");
}

// A window on one long pattern, at a place of the operation's own.
ByteView Model::content_of(std::size_t id, std::size_t bytes) {
  static const Bytes pattern = make_pattern(2 * kMiB, 0);
  return ByteView(pattern).subspan(id * 7919 % kMiB, bytes);
}

// What no operation writes.
Model::Bytes Model::scribbles(std::size_t bytes) {
  static const Bytes pattern = make_pattern(kMiB, 1);
  return copy_of(ByteView(pattern).first(bytes));
}

// The memory is the application's again: a later use of it shows, with a sanitizer or without.
void Model::release(Bytes& bytes) {
  if (!bytes.empty()) explicit_bzero(bytes.data(), bytes.size());
  bytes = Bytes();
}

std::array<iovec, 2> Model::split(ByteSpan bytes) {
  const std::size_t first = random_.below(static_cast<std::uint32_t>(bytes.size() + 1));
  return {{{bytes.data(), first}, {bytes.data() + first, bytes.size() - first}}};
}

staging::Stage* Model::some_stage(const Life& life) {
  return random_.chance(0.6) ? life.endpoint->stage() : nullptr;
}

Model::Op& Model::begin(Kind kind, Life& owner, Life* peer, std::size_t bytes) {
  Op& op = operations_.emplace_back(
      Op{.id = operations_.size(), .kind = kind, .owner = &owner, .peer = peer, .bytes = bytes});
  if (kind == Kind::kReceive) return op;
  Channel*& channel = open_channels_[{owner.number, peer->number}];
  if (channel == nullptr) channel = &channels_.emplace_back(Channel{.takes_atomics = random_.chance(0.7)});
  if ((kind == Kind::kAdd || kind == Kind::kSwap) && !channel->takes_atomics) op.kind = Kind::kWrite;
  op.channel = channel;
  op.level = static_cast<CompletionLevel>(random_.chance(0.7) ? 0 : random_.below(4));
  op.fence = random_.chance(0.02);
  return op;
}

message::Outgoing Model::outgoing(Op& op, std::span<const iovec> iovs) {
  if (note_) note_("posting " + describe(op));
  const bool injects = !op.source.empty() && op.bytes <= message::kMaxInjectBytes && random_.chance(0.2);
  const bool atomic = op.kind == Kind::kAdd || op.kind == Kind::kSwap || op.kind == Kind::kCount;
  return {.peer = op.owner->endpoint->insert(op.peer->address),
          .iovs = iovs,
          .stage = injects || atomic ? nullptr : some_stage(*op.owner),
          .ticket = {&op},
          .remote_data = op.has_data ? std::optional<std::uint64_t>(op.id) : std::nullopt,
          .level = op.level,
          .inject = injects,
          .fence = op.fence};
}

bool Model::end_post(Op& op, message::PostResult result, bool inject) {
  if (result != message::PostResult::kPosted) {
    require(!op.status, "an operation that was turned away does not complete", op.id);
    op.status = Status::kCancelled;
    op.channel = nullptr;
    return false;
  }
  op.channel->operations.push_back(op.id);
  if (inject) release(op.source);
  return true;
}

void Model::send(Life& from, Life& to, std::size_t bytes) {
  Op& op = begin(Kind::kSend, from, &to, bytes);
  op.tagged = random_.chance(0.7);
  op.has_data = !op.tagged || random_.chance(0.5);
  op.tag = op.tagged ? op.id * kTags + random_.below(kTags) : 0;
  op.source = copy_of(content_of(op.id, bytes));
  const auto iovs = split(op.source);
  const message::SendRequest request{outgoing(op, iovs), op.tagged, op.tag};
  end_post(op, from.endpoint->messenger().send(request), request.inject);
}

void Model::receive(Life& at, Life* from, std::size_t bytes) {
  Op& op = begin(Kind::kReceive, at, from, bytes);
  op.tagged = random_.chance(0.7);
  op.tag = op.tagged ? random_.below(kTags) : 0;
  op.ignore = op.tagged ? kIdBits | random_.below(kTags) : 0;
  post_receive(op);
}

void Model::post_receive(Op& op) {
  if (note_) note_("posting " + describe(op));
  VirtualEndpoint& endpoint = *op.owner->endpoint;
  op.owner->receives.push_back(op.id);
  op.result = scribbles(op.bytes);
  const auto iovs = split(op.result);
  endpoint.messenger().receive(
      {.peer = op.peer != nullptr ? endpoint.insert(op.peer->address) : link::kAnyPeer,
       .iovs = iovs,
       .stage = some_stage(*op.owner),
       .ticket = {&op},
       .tagged = op.tagged,
       .tag = op.tag,
       .ignore = op.ignore});
}

void Model::cancel_a_receive(Life& at) {
  for (Op& op : operations_) {
    if (op.kind != Kind::kReceive || op.owner != &at || op.status || random_.chance(0.5)) continue;
    require(at.endpoint->messenger().cancel(&op) == (op.status == Status::kCancelled), "a cancel is truthful",
            op.id);
    return;
  }
}

void Model::on_completion(Life& life, const message::Completion& completion, Life* peer) {
  ++completions_;
  if (completion.ticket.context == nullptr) return check_execution(life, completion, peer);
  Op& op = *static_cast<Op*>(completion.ticket.context);
  if (op.status || op.owner != &life) return require(false, "an operation completes once", op.id);
  op.status = completion.status;
  if (note_) note_("completed " + describe(op));
  lost_receives_ |= completion.status == Status::kMessagesLost;
  if (blames_peer(completion.status)) {
    require(peer != nullptr && failures_.contains({life.number, peer->number}),
            "an error names a failed peer", op.id);
  }
  require(op.peer == nullptr || op.peer == peer, "a completion names the operation's peer", op.id);

  if (op.kind == Kind::kReceive) {
    check_receive(op, completion, peer);
  } else if (op.kind != Kind::kSend) {
    if (!blames_peer(completion.status)) check_access(op);
  } else if (op.succeeded()) {
    require(op.level != CompletionLevel::kDelivered || op.match != kNone, "delivered means received", op.id);
    op.promised |= op.level == CompletionLevel::kProcessed;
  } else {
    require(blames_peer(completion.status), "a send fails only with its peer", op.id);
  }
  release(op.source);
  release(op.result);
}

bool Model::accepts(const Op& receive, const Op& send) {
  return send.kind == Kind::kSend && send.channel != nullptr && send.peer == receive.owner &&
         (receive.peer == nullptr || receive.peer == send.owner) && receive.tagged == send.tagged &&
         ((receive.tag ^ send.tag) & ~receive.ignore) == 0;
}

void Model::check_receive(Op& op, const message::Completion& completion, Life* peer) {
  // A receive that ends without a message reports the id zero.
  const std::size_t id = op.tagged ? completion.tag / kTags : completion.remote_data.value_or(0);
  if (id == 0) {
    return require(op.status == Status::kCancelled || (blames_peer(*op.status) && op.peer != nullptr) ||
                       (op.status == Status::kMessagesLost && op.owner->was_given_up),
                   "only a directed receive fails without a message", op.id);
  }
  if (id >= operations_.size() || !accepts(op, operations_[id]) || operations_[id].owner != peer) {
    return require(false, "a receive gets a message that was sent, and that it accepts", op.id);
  }
  Op& send = operations_[id];
  require(send.match == kNone, "a message is received once", id);
  send.match = op.id;
  op.match = id;
  if (blames_peer(completion.status)) return require(!send.promised, "a promised message arrives whole", id);

  const std::size_t placed = std::min(op.bytes, send.bytes);
  require(completion.status == (placed < send.bytes ? Status::kTruncated : Status::kOk) &&
              completion.bytes == placed && completion.overflow_bytes == send.bytes - placed &&
              completion.tag == send.tag && completion.remote_data.has_value() == send.has_data &&
              completion.remote_data.value_or(id) == id,
          "a receive describes its message", op.id);
  Bytes expected = scribbles(op.bytes);
  ByteWriter(expected).append(content_of(id, placed));
  require(same_bytes(op.result, expected), "a receive holds its message's bytes, and no others", op.id);
}

void Model::promise_completed_sends(const Life& life) {
  for (const auto& [pair, channel] : open_channels_) {
    if (pair.first != life.number || !in_touch(life, lives_[pair.second])) continue;
    for (const std::size_t id : channel->operations) operations_[id].promised |= operations_[id].succeeded();
  }
}

void Model::receive_the_rest() {
  lost_receives_ = false;
  std::vector<std::size_t> unreceived;
  for (const Op& op : operations_) {
    if (op.kind == Kind::kSend && op.channel != nullptr && op.peer->alive() && op.match == kNone)
      unreceived.push_back(op.id);
  }
  for (const std::size_t id : unreceived) {
    const Op& send = operations_[id];
    Op& op = begin(Kind::kReceive, *send.peer, nullptr, send.bytes);
    op.tagged = send.tagged;
    op.ignore = send.tagged ? UINT64_MAX : 0;
    post_receive(op);
  }
}

bool Model::overdue(const Op& op) const {
  if (cancelled_receives_) return !op.status && op.owner->alive();
  if (op.kind == Kind::kReceive) {
    return !op.status && op.owner->alive() && op.peer != nullptr && !op.peer->alive();
  }
  if (op.channel == nullptr) return false;
  if (!op.status && op.owner->alive()) return true;
  if (!op.peer->alive()) return false;
  if (op.kind != Kind::kSend) return !op.executed && !op.region_removed && in_touch(*op.owner, *op.peer);
  return op.match == kNone && (op.promised || in_touch(*op.owner, *op.peer));
}

std::optional<std::size_t> Model::first_overdue() {
  while (first_open_ < operations_.size() && !overdue(operations_[first_open_])) ++first_open_;
  return first_open_ < operations_.size() ? std::optional(first_open_) : std::nullopt;
}

void Model::cancel_receives() {
  cancelled_receives_ = true;
  first_open_ = 0;
  for (Op& op : operations_) {
    if (!op.status && op.owner->alive()) op.owner->endpoint->messenger().cancel(&op);
  }
}

// Of two messages from one sender that a receive accepts, it does not get the later while the earlier is
// left. Of two receives that accept a message, the later does not get it while the earlier is left.
void Model::check_matching(const Op& taker) {
  const Op& taken = operations_[taker.match];
  const bool all_known = taker.owner->alive();  // else some matches never completed
  for (const std::size_t id : taken.channel->operations) {
    const Op& earlier = operations_[id];
    if (id == taken.id) break;
    if (!accepts(taker, earlier)) continue;
    require(earlier.match == kNone ? !all_known : earlier.match < taker.id, "messages match in order",
            taken.id);
  }
  for (const std::size_t id : taker.owner->receives) {
    const Op& earlier = operations_[id];
    if (id == taker.id) break;
    if (!accepts(earlier, taken) || earlier.match == kNone) continue;
    const Op& other = operations_[earlier.match];
    require(other.channel != taken.channel || other.id < taken.id, "receives match in order", taker.id);
  }
}

void Model::check_history() {
  for (const Op& op : operations_) {
    if (op.kind == Kind::kReceive && op.match != kNone) check_matching(op);
  }
  check_memory();
}

void Model::require(bool holds, const char* promise, std::size_t operation) {
  if (holds || !violation_.empty()) return;
  violation_ = promise;
  if (operation != kNone) violation_ += ": " + describe(operations_[operation]);
  if (note_) note_("BROKEN: " + violation_);
}

std::string Model::describe(const Op& op) const {
  constexpr std::array kNames = {"receive", "send",  "write",      "read",     "add",
                                 "swap",    "count", "long write", "long read"};
  std::string text = "#" + std::to_string(op.id) + ", " + kNames[static_cast<std::size_t>(op.kind)] + " of " +
                     std::to_string(op.bytes) + " bytes at life " + std::to_string(op.owner->number);
  if (op.peer != nullptr) text += " with life " + std::to_string(op.peer->number);
  text += ", level " + std::to_string(static_cast<int>(op.level)) + (op.fence ? ", fenced" : "");
  return op.status ? text + ", status " + std::to_string(static_cast<int>(*op.status)) : text;
}

void Model::add_up(std::map<std::string, std::uint64_t>& tally) const {
  std::uint64_t& received = tally["messages received"];
  std::uint64_t& executed = tally["accesses executed"];
  std::uint64_t& failed = tally["operations failed with their peer"];
  for (const Op& op : operations_) {
    received += op.kind == Kind::kSend && op.match != kNone ? 1 : 0;
    executed += op.executed ? 1 : 0;
    failed += op.status && blames_peer(*op.status) ? 1 : 0;
  }
  for (const Channel& channel : channels_) {
    tally["wraps of a record number"] += channel.operations.size() > 300 ? 1 : 0;
    tally["wraps of an operation id"] += channel.operations.size() > kUsesOfAnId ? 1 : 0;
  }
  tally["failed peers forgotten"] += forgettings_;
  tally["endpoints"] += lives_.size();
}

}  // namespace spindrift::test
