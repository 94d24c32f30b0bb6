#include "transport/transport.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::uint8_t kGoodbyeCopies = 2;
constexpr Nanos kReviewsPerTimeout = 32;
constexpr Nanos kSilencesPerTimeout = 8;  // an awaited peer is pinged after one

}  // namespace

Transport::Transport(const Config& config, link::PeerDirectory& directory, link::Sink& sink,
                     std::uint64_t seed)
    : directory_(directory),
      sink_(sink),
      resources_(config, seed),
      peers_(resources_, directory),
      ledger_(resources_.config),
      guard_(resources_.config),
      writer_(peers_.own(), ledger_, guard_) {
  resources_.counters.packets_by_path.resize(config.paths);
  resources_.counters.bytes_by_rail.resize(peers_.own().locators.size());
}

Transport::~Transport() {
  for (link::PeerId id = 0; id < peers_.id_limit(); ++id) {
    if (const Peer* peer = peers_.find(id); peer != nullptr && peer->active != nullptr)
      deactivate(*peer->active);
  }
}

ActivePeer& Transport::wake(Peer& peer) {
  // Not from a pool, which would keep for ever what one round of all to all has needed.
  peer.active = new ActivePeer(peer, resources_, peers_.own(), directory_.address(peer.id));
  ++active_peers_;
  peer.active->ack_rail = peer.active->rails.first_in_use().route().remote;
  return *peer.active;
}

void Transport::deactivate(ActivePeer& active) {
  Peer& peer = active.peer;
  peer.send_position = active.sender.position();
  peer.receive_position = active.receiver.position();
  peer.working_rails = active.rails.working();
  if (active.session) peer.opened_end = active.session->replays.end();
  peer.active = nullptr;
  timers_.cancel(active);
  ledger_.withdraw(active.claim);
  delete &active;
  --active_peers_;
}

void Transport::watch(link::PeerId id) {
  // Serving it sets its timer.
  if (Peer& peer = peers_.contact(id); !peer.failed && peer.active == nullptr) make_ready(wake(peer));
}

void Transport::abandon(link::PeerId id) {
  Peer* peer = peers_.find(id);
  if (peer == nullptr) return;
  peer->failed = true;
  if (peer->active != nullptr) {
    peer->active->sender.abandon();
    deactivate(*peer->active);
  }
  return_loans(id, false);
}

void Transport::fail_peer(Peer& peer, link::PeerFailure failure) {
  if (failure == link::PeerFailure::kTimedOut) ++resources_.counters.peers_timed_out;
  abandon(peer.id);
  sink_.on_peer_failed(peer.id, failure);
}

void Transport::return_loans(link::PeerId id, bool delivered) {
  // The sink may lend again from the callback, which can add to the list.
  auto& loans = resources_.finished_loans;
  for (std::size_t index = 0; index < loans.size(); ++index)
    sink_.on_loan_returned(id, *loans[index], delivered);
  loans.clear();
}

void Transport::say_goodbye(bool delivered_all) {
  const std::uint16_t flags = wire::kClosing | (delivered_all ? 0 : wire::kBacklog);
  writer_.add_to_acks(flags);
  peers_.note_closing();
  for (link::PeerId id = 0; id < peers_.id_limit(); ++id) {
    Peer* peer = peers_.find(id);
    if (peer == nullptr || peer->failed) continue;
    ActivePeer& active = activate(*peer);
    if (peer->its_pairing != 0) active.ack_copies_owed = kGoodbyeCopies;
    // Without its hello there is nothing that we could acknowledge.
    for (int copy = active.ack_copies_owed; copy < kGoodbyeCopies; ++copy) {
      active.signals.add({.flags = flags, .rail = active.ack_rail, .path = active.signals.any_path()});
    }
    make_ready(active);
  }
}

void Transport::handle_timeouts(Nanos read_up_to, Nanos now) {
  while (ActivePeer* active = timers_.pop_due(read_up_to)) handle_timeout(*active, read_up_to, now);
}

void Transport::handle_timeout(ActivePeer& active, Nanos read_up_to, Nanos now) {
  if (!active.sender.handle_timeout(read_up_to, now))
    return fail_peer(active.peer, link::PeerFailure::kTimedOut);
  SizeSearch& search = active.size_search;
  if (search.running()) {
    search.handle_timeout(active.rails.working_like(search.rail()).route().remote, !active.sender.idle(),
                          now);
  }
  if (active.review_at <= read_up_to) {
    active.review_at = 0;
    if (!still_answers(active)) return fail_peer(active.peer, link::PeerFailure::kTimedOut);
    if (!active.doubted && active.idle() && now - active.used_at >= resources_.config.idle_release_ns)
      return deactivate(active);
    if (now - active.used_at < review_interval_ns()) {
      const Rail& rail = active.rails.working_like(active.peer.narrowest_rail);
      search.reconsider(rail.route().remote, rail.delay().median_ns(), now);
    }
  }
  schedule(active, now);
}

// Silence is counted in reviews, not by the clock, which also runs while we ourselves are stopped.
bool Transport::still_answers(ActivePeer& active) {
  const Nanos timeout_ns = resources_.config.peer_timeout_ns;
  const bool heard = std::exchange(active.heard, false);
  // A doubt outlasts its wait, or short waits with pauses between them would never find a dead peer.
  active.doubted = active.receiver.has_gaps() || sink_.waits_for(active.peer.id) ||
                   (active.doubted && !heard && timeout_ns != kNever);
  active.silent_ns = heard || !active.doubted ? 0 : active.silent_ns + review_interval_ns();
  if (active.silent_ns >= timeout_ns / kSilencesPerTimeout) {
    active.rails.ping_all();
    ++resources_.counters.keepalives;
  }
  return active.silent_ns <= timeout_ns;
}

Nanos Transport::review_interval_ns() const {
  const Config& config = resources_.config;
  return std::max<Nanos>(std::min(config.peer_timeout_ns / kReviewsPerTimeout, config.idle_release_ns / 2),
                         1);
}

void Transport::make_ready(ActivePeer& active) {
  if (std::exchange(active.held, false)) active.unlink();
  if (!active.linked()) ready_.push_back(active);
}

void Transport::schedule(ActivePeer& active, Nanos now) {
  const Sender& sender = active.sender;
  if (active.must_ack(now) || sender.has_repairs() || (!active.held && sender.has_work()) ||
      !active.signals.empty()) {
    make_ready(active);
  }
  set_timer(active, now);
}

void Transport::set_timer(ActivePeer& active, Nanos now) {
  if (active.review_at == 0) {
    // At the same moments for all peers, so that a sleeping endpoint wakes once for them all.
    const Nanos interval_ns = review_interval_ns();
    active.review_at = (now / interval_ns + 1) * interval_ns;
  }
  const Nanos due_at = std::min({active.sender.deadline(), active.receiver.ack_due_at(),
                                 active.size_search.deadline(), active.review_at});
  // What is due already has made the peer ready, and serving it sets the timer again.
  timers_.wake_by(active, std::max(due_at, now + 1));
}

}  // namespace spindrift::transport
