#include "shm/carrier.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace spindrift::shm {

Result<std::unique_ptr<Carrier>> Carrier::open(Config config, link::PeerDirectory& directory,
                                               link::Sink& sink) {
  std::unique_ptr<Carrier> carrier(new Carrier(std::move(config), directory, sink));
  if (const Result<> started = carrier->switchboard_.start(); !started) {
    return fail("cannot set up shared memory: " + started.error().message);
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
  const auto known = peers_.find(peer);
  const bool has_written = known != peers_.end();
  if (has_written && known->second.reported) return false;

  const Address& address = directory_.address(peer);
  auto channel = has_written && known->second.gone ? std::nullopt : switchboard_.call(peer, address);
  if (!channel) {
    context_.tell_once(Notice::kCannotConnect,
                       fmt::format("cannot share memory with {} ({}), so it is reached over the network",
                                   to_string(address.locators[0]), channel.error().message));
    return false;
  }
  if (*channel) return add_outbound(peer, std::move(*channel));
  if (!has_written) return false;

  // It has gone. This carrier will report that, so it should be the one to return the loans.
  mark_gone(peer);
  return add_outbound(peer, Switchboard::dead_end());
}

bool Carrier::add_outbound(link::PeerId peer, std::optional<Channel> channel) {
  if (channel) peers_[peer].outbound = std::make_unique<Outbound>(context_, peer, std::move(*channel));
  return channel.has_value();
}

Outbound* Carrier::outbound(link::PeerId peer) const {
  const auto known = peers_.find(peer);
  return known == peers_.end() || stamp_.inherited() ? nullptr : known->second.outbound.get();
}

void Carrier::send(link::PeerId peer, ByteView header, const link::Payload& payload) {
  if (Outbound* out = outbound(peer)) {
    out->send(header, payload);
    enlist(*out);
  }
}

void Carrier::lend(link::PeerId peer, link::Loan& loan) {
  if (Outbound* out = outbound(peer)) {
    out->lend(loan);
    enlist(*out);
  }
}

void Carrier::enlist(Outbound& out) {
  if (!out.busy()) return;
  if (!out.linked()) busy_.push_back(out);
  if (asleep_) switchboard_.rouse();  // the sleeper did not ask for this reader's doorbell
}

void Carrier::moved(link::PeerId peer, link::Loan& loan) {
  if (Outbound* out = outbound(peer)) out->moved(loan);
}

bool Carrier::is_in_contact(link::PeerId peer) const {
  const auto known = peers_.find(peer);
  return known != peers_.end() && !known->second.reported;
}

bool Carrier::has_room(link::PeerId peer) const {
  const Outbound* out = outbound(peer);
  return out == nullptr || !out->copies_wait();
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
  while (has_failure_to_report()) {
    const link::PeerId peer = *next_failure();
    std::erase(gone_, peer);
    report_failure(peer);
    worked = true;
  }
  return worked;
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

// What a peer wrote comes before its failure, and its call may be among those that wait for descriptors.
std::vector<link::PeerId>::const_iterator Carrier::next_failure() const {
  return std::ranges::find_if(gone_, [this](link::PeerId peer) {
    return switchboard_.all_admitted() || peers_.at(peer).inbound != nullptr;
  });
}

// The sink may add peers, so no reference into the table is held across a call to it.
void Carrier::report_failure(link::PeerId peer) {
  const std::unique_ptr<Inbound> in = std::move(peers_[peer].inbound);
  // Its writing end knows whether it lost records.
  const Life life = (in ? in->channel() : outbound(peer)->channel()).peer_life();
  if (in) {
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
  context_.sink.on_peer_failed(peer,
                               life == Life::kClosed ? link::PeerFailure::kClosed : link::PeerFailure::kDied);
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
      (known != peers_.end() && (known->second.inbound || known->second.reported)) ||
      !switchboard_.watch(peer, Channel::Role::kReader, channel.socket().get())) {
    ++context_.counters.refused_connections;
    channel.close(Life::kAbandoned);
    return;
  }
  std::unique_ptr<Inbound>& in = peers_[peer].inbound;
  in = std::make_unique<Inbound>(context_, peer, std::move(channel), memory);
  inbounds_.add(*in);
}

void Carrier::on_signal(link::PeerId peer, Channel::Role own_role, bool hung_up) {
  const Peer& state = peers_[peer];
  Channel& channel =
      own_role == Channel::Role::kWriter ? state.outbound->channel() : state.inbound->channel();
  if (hung_up) {
    switchboard_.hang_up(channel.socket());
    mark_gone(peer);
  } else {
    channel.answer_doorbell();
  }
}

bool Carrier::prepare_to_sleep() {
  if (stamp_.inherited()) return true;
  for (Outbound* out = busy_.front(); out != nullptr; out = busy_.next(*out)) out->step_away();
  asleep_ = true;
  want_doorbells(true);
  full_fence();
  bool work = has_failure_to_report() || std::ranges::any_of(inbounds_.all(), &Inbound::ready);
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
    if (out->copies_wait()) return false;
  }
  return switchboard_.all_greeted();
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
}

}  // namespace spindrift::shm
