#include "transport/transport.h"

#include <algorithm>
#include <bit>

namespace spindrift::transport {
namespace {

constexpr std::uint8_t kGoodbyeCopies = 2;
constexpr int kProbesToSweep = 4;
// An endpoint with more has many neighbours on its host, whose NIC is then the limit, and memory is dear.
constexpr std::size_t kMostPeersForSendBuffer = 512;
// A host answers few packets with ICMP errors, so the one that can hear the answer goes just before each
// probe.
constexpr Nanos kSilenceToAskHostNs = 50 * kMillisecond;

}  // namespace

Transport::Transport(const Config& config, link::PeerDirectory& directory, link::Sink& sink,
                     std::uint64_t seed)
    : directory_(directory),
      sink_(sink),
      resources_(config, directory.address(link::kSelf).max_packet_bytes, seed),
      peers_(resources_, directory),
      shares_(resources_.config),
      guard_(resources_.config),
      writer_(peers_.own(), shares_, guard_, config.paths),
      disowned_(resources_.config) {
  for (std::size_t rail = 0; rail < std::max<std::size_t>(peers_.own().locators.size(), 1); ++rail)
    resources_.gates.emplace_back(config.local_host, static_cast<std::uint8_t>(rail));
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
  set_active_peers(active_peers_ + 1);
  peer.active->rails.first_in_use().paths().recall(peer.path_memory, now_);
  // One that is met after our goodbye must not keep us waiting for ever.
  if (goodbye_flags_ != 0) peer.active->liveness.begin_goodbye(now_, 0, active_peers_);
  peer.active->ack_rail = peer.active->rails.first_in_use().route().remote;
  return *peer.active;
}

void Transport::deactivate(ActivePeer& active) {
  Peer& peer = active.peer;
  peer.send_position = active.sender.position();
  peer.receive_position = active.arrivals.position();
  peer.path_memory = active.rails.first_in_use().paths().memory();
  if (active.session) peer.opened_end = active.session->replays.end();
  peer.active = nullptr;
  timers_.cancel(active);
  shares_.withdraw(active.claim);
  delete &active;
  set_active_peers(active_peers_ - 1);
  wake_next(*peer.host, nullptr);
}

void Transport::set_active_peers(std::size_t count) {
  active_peers_ = count;
  shares_.note_active_peers(count);
  resources_.has_few_peers = count <= kMostPeersForSendBuffer;
  if (count == 0) resources_.send_buffer.trim(kNever);
}

void Transport::watch(link::PeerId id) {
  // Serving it sets its timer.
  if (Peer& peer = peers_.contact(id); !peer.failed && peer.active == nullptr) make_ready(wake(peer));
}

// A goodbye is reported as it comes, so none is left to tell of.
bool Transport::abandon(link::PeerId id) {
  Peer* peer = peers_.find(id);
  if (peer == nullptr) return false;
  peer->failed = true;
  if (peer->active != nullptr) {
    peer->active->sender.abandon();
    deactivate(*peer->active);
  }
  return_loans(id, false);
  return false;
}

void Transport::disown(link::PeerId id) {
  Peer& peer = peers_.contact(id);
  if (peer.failed) return;
  const bool drops_data = (peer.active != nullptr && !peer.active->sender.idle()) || sink_.holds_for(id);
  disowned_.add(peer, directory_.address(id), drops_data, now_);
  peer.disowned = true;
  abandon(id);
}

void Transport::fail_peer(Peer& peer, link::PeerFailure failure) {
  if (failure == link::PeerFailure::kTimedOut) {
    ++resources_.counters.peers_timed_out;
    disown(peer.id);
  }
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

void Transport::say_goodbye(Nanos now, bool delivered_all) {
  now_ = now;
  goodbye_flags_ = wire::kClosing | (delivered_all ? 0 : wire::kBacklog);
  writer_.add_to_acks(goodbye_flags_);
  peers_.note_closing();
  const std::size_t peers = peers_.id_limit();
  for (link::PeerId id = 0; id < peers; ++id) {
    Peer* peer = peers_.find(id);
    if (peer == nullptr || peer->failed) continue;
    ActivePeer& active = activate(*peer);
    active.liveness.begin_goodbye(now, active.rails.first_in_use().delay().high_ns(), peers);
    send_goodbye(active);
  }
}

void Transport::send_goodbye(ActivePeer& active) {
  if (active.peer.its_pairing != 0) {
    active.acks.owe_copies(kGoodbyeCopies);
  } else {  // without its hello there is nothing that we could acknowledge
    for (int copy = 0; copy < kGoodbyeCopies; ++copy)
      active.signals.add(
          {.flags = goodbye_flags_, .rail = active.ack_rail, .path = active.signals.any_path()});
  }
  make_ready(active);
}

void Transport::handle_timeouts(Nanos read_up_to, Nanos now) {
  now_ = now;
  while (ActivePeer* active = timers_.pop_due(read_up_to)) handle_timeout(*active, read_up_to, now);
  if (disowned_.deadline() <= now) disowned_.handle_timeout(now, peers_.own(), notices_);
}

void Transport::handle_timeout(ActivePeer& active, Nanos read_up_to, Nanos now) {
  if (active.liveness.refused_until() <= read_up_to) return fail_peer(active.peer, link::PeerFailure::kDied);
  if (active.liveness.goodbye_due_at() <= read_up_to) {
    if (!active.liveness.repeat_goodbye(now)) {
      abandon(active.peer.id);
      return;
    }
    ask_host(active);
    send_goodbye(active);
  }
  if (!active.sender.handle_timeout(read_up_to, now))
    return fail_peer(active.peer, link::PeerFailure::kTimedOut);
  for (std::size_t index = 0; index < active.rails.size(); ++index) {
    const Rail& rail = active.rails[index];
    if (rail.probe_due() && now - rail.silent_since() >= kSilenceToAskHostNs) ask_host(active);
  }
  if (active.size_search.running()) active.size_search.handle_timeout(!active.sender.idle(), now);
  if (active.review_at > read_up_to || review(active, now)) schedule(active, now);
}

bool Transport::review(ActivePeer& active, Nanos now) {
  const Config& config = resources_.config;
  Peer& peer = active.peer;
  active.review_at = 0;
  resources_.send_buffer.trim(now - config.idle_release_ns);
  const bool awaited = !active.sender.idle() || active.arrivals.has_gaps() || sink_.waits_for(peer.id);
  const bool stalled = active.rails.first_in_use().probes_in_a_row() >= kProbesToSweep;
  const Liveness::Review review = active.liveness.review(config, awaited, stalled, active_peers_);
  if (review.timed_out) {
    fail_peer(peer, link::PeerFailure::kTimedOut);
    return false;
  }
  if (review.worth_a_notice && peer.its_pairing == 0 && alerts_.never_answered)
    alerts_.never_answered(peer.id);
  if (review.pings > 0) {
    ask_host(active);
    active.rails.ping_all(review.pings);
    ++resources_.counters.keepalives;
  }
  if (!active.liveness.doubted() && !active.liveness.says_goodbye() && active.idle() &&
      now - active.used_at >= config.idle_release_ns) {
    deactivate(active);
    return false;
  }
  if (now - active.used_at < Liveness::review_interval_ns(config)) active.size_search.reconsider(now);
  return true;
}

// An address that the peer has not been heard from may lead to another host, or to our own.
void Transport::ask_host(ActivePeer& active) {
  const unsigned rails = active.rails.size() == 1 ? 1U : active.peer.heard_rails & active.rails.working();
  if (rails != 0) active.signals.ask_host(static_cast<std::uint8_t>(std::countr_zero(rails)));
}

// Only the peer and the hosts on the way have seen the pairing.
void Transport::handle_refusal(ByteView quoted, Nanos now) {
  ByteReader reader(quoted);
  const auto header = reader.read<wire::Header>();
  const link::PeerId id = directory_.find_incarnation(header.destination);
  const Peer* peer = reader.ok() && header.has(wire::kPing) ? peers_.find(id) : nullptr;
  if (peer == nullptr || peer->active == nullptr || header.pairing != peer->our_pairing) {
    ++resources_.counters.stray_packets;
    return;
  }
  peer->active->liveness.on_refused(now, peer->active->rails.first_in_use().delay().median_ns());
  set_timer(*peer->active, now);
}

// `served` is being looked after already.
void Transport::wake_next(const RemoteHost& host, const ActivePeer* served) {
  if (host.waiting.empty()) [[likely]] {
    return;
  }
  ActivePeer& next = *host.waiting.front()->peer;
  if (&next != served && !next.linked() && next.rails.host_has_room()) make_ready(next);
}

void Transport::make_ready(ActivePeer& active) {
  if (std::exchange(active.held, false)) active.unlink();
  if (!active.linked()) ready_.push_back(active);
}

void Transport::schedule(ActivePeer& active, Nanos now) {
  const Sender& sender = active.sender;
  if (active.acks.due(now) || sender.has_repairs() || (!active.held && sender.has_work()) ||
      !active.signals.empty()) {
    make_ready(active);
  }
  set_timer(active, now);
  wake_next(*active.peer.host, &active);
}

void Transport::set_timer(ActivePeer& active, Nanos now) {
  if (active.review_at == 0) {
    // At the same moments for all peers, so that a sleeping endpoint wakes once for them all.
    const Nanos interval_ns = Liveness::review_interval_ns(resources_.config);
    active.review_at = (now / interval_ns + 1) * interval_ns;
  }
  const Nanos due_at =
      std::min({active.sender.deadline(), active.acks.due_at(), active.size_search.deadline(),
                active.review_at, active.liveness.refused_until(), active.liveness.goodbye_due_at()});
  // What is due already has made the peer ready, and serving it sets the timer again.
  timers_.wake_by(active, std::max(due_at, now + 1));
}

}  // namespace spindrift::transport
