// The way of a record from the sink to the wire.

#include <algorithm>

#include "transport/transport.h"

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxQueuedBytesPerPeer = 2 * kMiB;
// For all copies. An endpoint with very many peers has many neighbours on its host, too.
constexpr std::size_t kParcelBytesTimesPeers = 512 * kMiB;
constexpr std::size_t kLeastParcelBytes = kMiB;
constexpr std::size_t kMostParcelBytes = 32 * kMiB;
constexpr std::size_t kFewParcelBytes = 4 * kMiB;
constexpr std::size_t kStreamBytes = 256 * kKiB;  // in flight to one peer
constexpr std::uint32_t kAttemptsToDoubtSize = 4;
// When many are lost, they take turns, and it would be long until any one had so many attempts.
constexpr std::uint32_t kRepeatsToDoubtSize = 8;

}  // namespace

[[gnu::flatten]] void Transport::send(link::PeerId id, ByteView header, const link::Payload& payload) {
  Peer& peer = peers_.contact(id);
  if (peer.failed) return;
  ActivePeer& active = activate(peer);
  SendQueue& queue = active.sender.queue();
  queue.add_copy(header, payload, peer.shape().room_bytes());
  if (active.held && active.run.add_held(queue.copied_bytes())) return;
  make_ready(active);
}

void Transport::lend(link::PeerId id, link::Loan& loan) {
  Peer& peer = peers_.contact(id);
  if (peer.failed) {  // only while its other loans are being returned
    resources_.finished_loans.push_back(&loan);
    return;
  }
  ActivePeer& active = activate(peer);
  active.sender.queue().add_loan(loan);
  make_ready(active);
}

// What is in flight to a silent peer does not count for its host, so stalled peers cannot stop the others.
bool Transport::has_room(link::PeerId id) const {
  const Peer* peer = peers_.find(id);
  if (peer == nullptr) return true;
  const std::size_t queued_bytes = peer->active != nullptr ? peer->active->sender.queue().copied_bytes() : 0;
  if (queued_bytes >= kMaxQueuedBytesPerPeer) return false;
  const std::size_t bytes = resources_.parcels.in_use_bytes();
  if (bytes < kLeastParcelBytes ||
      (bytes < kMostParcelBytes && bytes * active_peers_ < kParcelBytesTimesPeers))
    return true;
  return queued_bytes == 0 && !peer->host->has_flight();
}

std::uint64_t Transport::round_trip_room_bytes(link::PeerId id) const {
  const Peer* peer = peers_.find(id);
  if (peer == nullptr) return 0;
  return peer->active != nullptr ? peer->active->sender.round_trip_room_bytes()
                                 : std::min<std::uint64_t>(peer->host->rails[0].controller().window_bytes(),
                                                           peer->send_position.credit_bytes);
}

// Whether the send buffer would give a loan back within the call that makes it.
bool Transport::returns_loans_at_once(const Peer* peer) const {
  if (!resources_.wants_send_buffer() || !resources_.send_buffer.has_room() ||
      resources_.config.keyring != nullptr)
    return false;
  return (peer == nullptr || peer->host->rails[0].has_room()) &&
         !resources_.gates[0].has_refused_lately(now_);
}

// Else a loan costs its lender a round trip or a wait for the link, and the peer an ACK that can wait for no
// reply. In a stream, neither counts.
bool Transport::prefers_copy(link::PeerId id) const {
  const Peer* peer = peers_.find(id);
  if (returns_loans_at_once(peer)) return false;
  return resources_.parcels.in_use_bytes() < kFewParcelBytes &&
         (peer == nullptr || peer->active == nullptr ||
          (peer->active->sender.queue().empty() && peer->active->rails.in_flight_bytes() < kStreamBytes));
}

[[gnu::flatten]] bool Transport::poll_transmit(Nanos now, Burst& burst) {
  now_ = now;
  if (!notices_.empty()) [[unlikely]] {
    Notice notice = notices_.pop_front();
    const auto path = resources_.random.below(static_cast<std::uint32_t>(resources_.config.paths));
    writer_.write_notice(notice, static_cast<Path>(path), burst);
    count(burst);
    return true;
  }
  while (ActivePeer* active = ready_.pop_front()) {
    if (should_hold(*active, now)) {
      active->held = true;
      held_.push_back(*active);
      continue;
    }
    const bool wrote = write_burst(*active, now, burst);
    set_timer(*active, now);
    if (!active->signals.empty() || (wrote && (active->sender.has_work() || active->acks.due(now)))) {
      ready_.push_back(*active);
    }
    wake_next(*active->peer.host, active);
    if (!wrote) continue;
    active->released = !active->sender.queue().empty();  // the rest of a message is no new send
    count(burst);
    if (!resources_.finished_loans.empty()) return_loans(active->peer.id, true);
    return true;
  }
  return false;
}

void Transport::count(const Burst& burst) {
  Counters& counters = resources_.counters;
  counters.packets_sent += burst.packets();
  counters.bytes_sent += burst.bytes();
  counters.packets_by_path[burst.path()] += burst.packets();
  counters.bytes_by_rail[burst.rail()] += burst.bytes();
}

bool Transport::should_hold(ActivePeer& active, Nanos now) const {
  const Sender& sender = active.sender;
  const SendQueue& queue = sender.queue();
  if (!active.signals.empty() || std::exchange(active.released, false) || queue.empty() ||
      queue.has_loans() || sender.has_repairs() || active.acks.due(now)) {
    return false;
  }
  if (!active.run.extend(run_epoch_, now)) return false;
  // Half a burst, so that the send that passes the limit seldom spills into a second one.
  const std::size_t packet_bytes = active.peer.host->packet_bytes;
  return active.run.hold_up_to(
      std::max(active.rails.first_in_use().host().controller().burst_bytes(), packet_bytes) / 2,
      queue.copied_bytes());
}

void Transport::release_held() {
  while (ActivePeer* active = held_.front()) {
    active->released = true;
    make_ready(*active);
  }
}

bool Transport::write_burst(ActivePeer& active, Nanos now, Burst& burst) {
  if (!active.signals.empty()) [[unlikely]] {
    writer_.write_signal(active, active.signals.pop(), burst);
    return true;
  }
  BurstPlan plan;
  if (!active.acks.goes_before_data(now) && active.sender.plan_burst(now, active.peer.shape(), plan)) {
    writer_.write_data(active, plan, now, burst);
    if (plan.room.block != nullptr) active.sender.on_laid_out(plan, active.peer.shape(), burst);
    active.acks.on_data_sent(now);
    ++awaited_sends_;
    if (plan.rail->delay().measured()) latest_base_rtt_ns_ = plan.rail->delay().base_ns();
    const SentPacket& packet = plan.first();
    const bool others_get_through = plan.rail->answered_at() > packet.first_sent_at;
    const bool often_lost = packet.attempts >= kAttemptsToDoubtSize ||
                            (packet.attempts > 1 && plan.rail->fruitless_repeats() >= kRepeatsToDoubtSize);
    if (often_lost && others_get_through && burst.segment_bytes() > wire::kMinPacketBytes) {
      active.size_search.suspect(plan.rail->route().remote, now);
    }
  } else if (active.acks.due(now)) {
    if (active.acks.awaited()) ++awaited_sends_;
    writer_.write_ack(active, now, burst);
    ++resources_.counters.lone_acks_sent;
  } else {
    return false;
  }
  active.used_at = now;
  return true;
}

}  // namespace spindrift::transport
