#include "shm/carrier.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace spindrift::shm {
namespace {

// Reviews are counted, not time, so that a stop of this process is not held against a peer.
constexpr int kReviewsPerTimeout = 8;

}  // namespace

Result<std::unique_ptr<Carrier>> Carrier::open(Config config, link::PeerDirectory& directory,
                                               link::Sink& sink) {
  std::unique_ptr<Carrier> carrier(new Carrier(std::move(config), directory, sink));
  if (const Result<> started = carrier->switchboard_.start(); !started) {
    carrier->context_.tell_of_network(started.error().message);
  }
  return carrier;
}

Carrier::Carrier(Config config, link::PeerDirectory& directory, link::Sink& sink)
    : context_{.config = std::move(config), .sink = sink},
      directory_(directory),
      switchboard_(context_, directory.address(link::kSelf)) {}

Carrier::~Carrier() {
  // A peer that sees one channel hang up judges by our writing end, so that closes first.
  for (auto entry = peers_.begin(); entry != peers_.end(); ++entry) entry.value().outbound.reset();
}

bool Carrier::connect(link::PeerId peer) {
  if (stamp_.inherited()) return false;
  if (outbound(peer) != nullptr) return true;
  if (const auto known = peers_.find(peer);
      known != peers_.end() && (known->second.gone || known->second.diverted)) {
    return false;
  }
  auto channel = switchboard_.call(peer, directory_.address(peer));
  if (!channel) context_.tell_of_network(channel.error().message);
  if (!channel || !*channel) return false;
  peers_[peer].outbound = std::make_unique<Outbound>(context_, peer, std::move(**channel));
  return true;
}

Outbound* Carrier::outbound(link::PeerId peer) const {
  const auto known = peers_.find(peer);
  return known == peers_.end() || stamp_.inherited() ? nullptr : known->second.outbound.get();
}

link::Carrier* Carrier::diversion(link::PeerId peer) const {
  const auto known = peers_.find(peer);
  return known != peers_.end() && known->second.diverted && !stamp_.inherited() ? network_ : nullptr;
}

void Carrier::send(link::PeerId peer, ByteView header, const link::Payload& payload) {
  if (Outbound* out = outbound(peer)) {
    out->send(header, payload);
    enlist(*out);
  } else if (link::Carrier* network = diversion(peer)) {
    network->send(peer, header, payload);
  }
}

void Carrier::lend(link::PeerId peer, link::Loan& loan) {
  if (Outbound* out = outbound(peer)) {
    out->lend(loan);
    enlist(*out);
  } else if (link::Carrier* network = diversion(peer)) {
    network->lend(peer, loan);
  }
}

void Carrier::enlist(Outbound& out) {
  if (!review_is_planned_) plan_review();
  if (!out.busy()) return;
  if (!out.linked()) busy_.push_back(out);
  if (asleep_) switchboard_.rouse();  // the sleeper did not ask for this reader's doorbell
}

void Carrier::moved(link::PeerId peer, link::Loan& loan) {
  if (Outbound* out = outbound(peer)) {
    out->moved(loan);
  } else if (link::Carrier* network = diversion(peer)) {
    network->moved(peer, loan);
  }
}

void Carrier::watch(link::PeerId peer) {
  if (link::Carrier* network = diversion(peer)) {
    network->watch(peer);
  } else if (!review_is_planned_ && !stamp_.inherited()) {
    plan_review();
  }
}

bool Carrier::has_met(link::PeerId peer) const {
  const auto known = peers_.find(peer);
  return known != peers_.end() && !known->second.reported;
}

bool Carrier::has_room(link::PeerId peer) const {
  if (const Outbound* out = outbound(peer)) return !out->copies_wait();
  const link::Carrier* network = diversion(peer);
  return network == nullptr || network->has_room(peer);
}

std::uint64_t Carrier::round_trip_room_bytes(link::PeerId peer) const {
  const link::Carrier* network = context_.counters.diverted_peers > 0 ? diversion(peer) : nullptr;
  return network == nullptr ? 0 : network->round_trip_room_bytes(peer);
}

bool Carrier::prefers_copy(link::PeerId peer) const {
  const link::Carrier* network = context_.counters.diverted_peers > 0 ? diversion(peer) : nullptr;
  return network != nullptr && network->prefers_copy(peer);
}

bool Carrier::poll() {
  if (stamp_.inherited()) return false;
  bool worked = inbounds_.poll([this](Inbound& in) {
    if (!in.deliver()) on_corrupt(in);
  });
  for (Outbound* out = busy_.front(); out != nullptr;) {
    worked |= out->poll();
    Outbound* next = busy_.next(*out);
    if (!out->busy()) out->unlink();
    out = next;
  }
  if (review_is_due_) review();
  while (!gone_.empty()) {
    report_failure(gone_.front());
    worked = true;
  }
  return worked;
}

void Carrier::plan_review() {
  review_is_planned_ = true;
  const Nanos timeout_ns = context_.config.peer_timeout_ns;
  if (timeout_ns != kNever) switchboard_.remind_in(timeout_ns / kReviewsPerTimeout);
}

// A peer that ends hangs up, but one that is stopped shows only by leaving its ring unread.
void Carrier::review() {
  review_is_due_ = review_is_planned_ = false;
  std::vector<link::PeerId> readers;
  for (const auto& [peer, state] : peers_) {
    if (state.outbound) readers.push_back(peer);
  }
  for (const link::PeerId peer : readers) {
    Outbound& out = *outbound(peer);
    const bool is_awaited = context_.sink.waits_for(peer);
    if (is_awaited && out.all_read()) out.ping();
    if (!review_is_planned_ && (is_awaited || !out.all_read())) plan_review();
    if (out.count_stalls() >= kReviewsPerTimeout && mark_gone(peer)) peers_[peer].timed_out = true;
  }
}

void Carrier::on_corrupt(const Inbound& in) {
  if (!mark_gone(in.peer())) return;
  ++context_.counters.malformed_records;
  context_.tell_once(Notice::kCorruptRing,
                     fmt::format("the memory shared with {} was overwritten, so that peer is given up",
                                 to_string(directory_.address(in.peer()).locators[0])));
}

// True the first time.
bool Carrier::mark_gone(link::PeerId peer) {
  if (std::exchange(peers_[peer].gone, true)) return false;
  gone_.push_back(peer);
  if (asleep_) switchboard_.rouse();
  return true;
}

void Carrier::report_failure(link::PeerId peer) {
  const Peer& state = peers_[peer];
  // Its writing end knows whether it lost records.
  const Life life = (state.inbound ? state.inbound->channel() : state.outbound->channel()).peer_life();
  const link::PeerFailure unless_closed =
      state.timed_out ? link::PeerFailure::kTimedOut : link::PeerFailure::kDied;
  disconnect(peer);
  context_.sink.on_peer_failed(peer, life == Life::kClosed ? link::PeerFailure::kClosed : unless_closed);
}

bool Carrier::abandon(link::PeerId peer) {
  if (stamp_.inherited()) return false;
  switchboard_.admit(*this);  // its call, and so its last records, may be waiting
  if (asleep_) switchboard_.rouse();
  const Peer& state = peers_[peer];
  if (state.reported) return false;
  const bool closed = state.inbound && state.inbound->channel().peer_life() == Life::kClosed;
  disconnect(peer);
  return closed;
}

// The sink may add peers, so no reference into the table is held across a call to it.
void Carrier::disconnect(link::PeerId peer) {
  peers_[peer].gone = true;
  std::erase(gone_, peer);
  if (const std::unique_ptr<Inbound> in = std::move(peers_[peer].inbound)) {
    inbounds_.remove(*in);
    in->drain();
    in->channel().close(Life::kAbandoned);
    switchboard_.hang_up(in->channel().socket());
  }
  if (Outbound* out = outbound(peer)) {
    out->give_up();
    switchboard_.hang_up(out->channel().socket());
    peers_[peer].outbound.reset();
  }
  peers_[peer].reported = true;
  ++context_.counters.failed_peers;
}

void Carrier::service() {
  if (stamp_.inherited()) return;
  // What was taken in here would have woken the sleeper.
  if (switchboard_.service(*this) && asleep_) switchboard_.rouse();
  inbounds_.sweep_next();
}

void Carrier::on_arrival(const Address& writer, Channel channel, PeerMemory memory) {
  const link::PeerId peer = directory_.intern(writer);
  if (const auto known = peers_.find(peer);
      known != peers_.end() && (known->second.inbound || known->second.reported)) {
    ++context_.counters.refused_connections;
    return channel.close(Life::kAbandoned);
  }
  if (!switchboard_.watch(peer, Channel::Role::kReader, channel.socket().get())) {
    switchboard_.decline(describe("epoll_ctl", errno));
    return channel.close(Life::kDeclined);
  }
  std::unique_ptr<Inbound>& in = peers_[peer].inbound;
  in = std::make_unique<Inbound>(context_, peer, std::move(channel), memory);
  inbounds_.add(*in);
}

void Carrier::on_signal(link::PeerId peer, Channel::Role own_role, bool hung_up) {
  const Peer& state = peers_[peer];
  Channel& channel =
      own_role == Channel::Role::kWriter ? state.outbound->channel() : state.inbound->channel();
  if (!hung_up) return channel.answer_doorbell();
  switchboard_.hang_up(channel.socket());
  if (own_role == Channel::Role::kWriter && channel.was_declined() && network_ != nullptr && !state.gone) {
    divert(peer);
  } else {
    mark_gone(peer);
  }
}

// If the peer has died instead, the network finds that out.
void Carrier::divert(link::PeerId peer) {
  peers_[peer].diverted = true;
  ++context_.counters.diverted_peers;
  std::exchange(peers_[peer].outbound, nullptr)->divert(*network_);
  network_->watch(peer);
}

bool Carrier::prepare_to_sleep() {
  if (stamp_.inherited()) return true;
  for (Outbound* out = busy_.front(); out != nullptr; out = busy_.next(*out)) out->step_away();
  asleep_ = true;
  want_doorbells(true);
  full_fence();
  bool work = !gone_.empty() || review_is_due_ || std::ranges::any_of(inbounds_.all(), &Inbound::ready);
  for (Outbound* out = busy_.front(); out != nullptr && !work; out = busy_.next(*out)) work = out->has_news();
  if (work) wake();
  return !work;
}

void Carrier::wake() {
  if (stamp_.inherited() || !std::exchange(asleep_, false)) return;
  want_doorbells(false);
  switchboard_.calm();
  inbounds_.sweep_next();
}

void Carrier::want_doorbells(bool wanted) {
  for (Inbound* in : inbounds_.all()) in->channel().want_doorbell(wanted);
  for (Outbound* out = busy_.front(); out != nullptr; out = busy_.next(*out)) {
    out->channel().want_doorbell(wanted);
  }
}

bool Carrier::drained() const {
  if (stamp_.inherited()) return true;
  for (const Outbound* out = busy_.front(); out != nullptr; out = busy_.next(*out)) {
    if (!out->drained()) return false;
  }
  return true;
}

void Carrier::report(CounterSink& counters) const {
  const Counters& own = context_.counters;
  counters.count("records_sent", own.records_sent);
  counters.count("records_received", own.records_received);
  counters.count("records_queued", own.records_queued);
  counters.count("bytes_sent", own.bytes_sent);
  counters.count("bytes_received", own.bytes_received);
  counters.count("single_copy_bytes", own.single_copy_bytes);
  counters.count("single_copy_misses", own.single_copy_misses);
  counters.count("uncached_bytes", own.uncached_bytes);
  counters.count("malformed_records", own.malformed_records);
  counters.count("doorbells_rung", own.doorbells_rung);
  counters.count("peers", peers_.size() + forgotten_peers_);
  counters.count("failed_peers", own.failed_peers);
  counters.count("refused_connections", own.refused_connections);
  counters.count("diverted_peers", own.diverted_peers);
}

}  // namespace spindrift::shm
