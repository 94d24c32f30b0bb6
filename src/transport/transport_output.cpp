// The way of a record from the sink to the wire.

#include <algorithm>

#include "transport/transport.h"

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxQueuedBytesPerPeer = 2 * kMiB;
constexpr std::size_t kMaxParcels = 4096;
constexpr std::size_t kFewParcels = 64;
constexpr std::uint32_t kAttemptsToDoubtSize = 4;
constexpr int kProbesToDoubtSize = 2;  // before its rail is given up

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

// A peer with nothing queued always has room, so that one stalled peer cannot stop the others.
bool Transport::has_room(link::PeerId id) const {
  const Peer* peer = peers_.find(id);
  if (peer == nullptr || peer->active == nullptr) return true;
  const std::size_t queued_bytes = peer->active->sender.queue().copied_bytes();
  return queued_bytes == 0 ||
         (queued_bytes < kMaxQueuedBytesPerPeer && resources_.parcels.in_use() < kMaxParcels);
}

// A loan costs its lender a round trip, and the peer an ACK that can wait for no reply. In a stream, neither
// counts.
bool Transport::prefers_copy(link::PeerId id) const {
  const Peer* peer = peers_.find(id);
  return resources_.parcels.in_use() < kFewParcels &&
         (peer == nullptr || peer->active == nullptr || peer->active->sender.queue().empty());
}

[[gnu::flatten]] bool Transport::poll_transmit(Nanos now, Burst& burst) {
  if (!challenges_.empty()) [[unlikely]] {
    Challenge challenge = challenges_.pop_front();
    const auto path = resources_.random.below(static_cast<std::uint32_t>(resources_.config.paths));
    writer_.write_challenge(challenge.stranger, challenge.route, static_cast<Path>(path), burst);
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
    if (!active->signals.empty() || (wrote && (active->sender.has_work() || active->must_ack(now)))) {
      ready_.push_back(*active);
    }
    if (!wrote) continue;
    active->released = !active->sender.queue().empty();  // the rest of a message is no new send
    count(burst);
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
      queue.has_loans() || sender.has_repairs() || active.must_ack(now)) {
    return false;
  }
  if (!active.run.extend(run_epoch_, now)) return false;
  // Half a burst, so that the send that passes the limit seldom spills into a second one.
  const std::size_t packet_bytes = active.peer.packet_bytes;
  return active.run.hold_up_to(std::max(active.rails.first_in_use().window().burst_bytes(), packet_bytes) / 2,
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
  // Behind a stream of full packets, which leave it no room, an ACK would wait for ever.
  const bool ack_first = active.must_ack(now) && std::exchange(active.ack_missed_ride, false);
  BurstPlan plan;
  if (!ack_first && active.sender.plan_burst(now, active.peer.shape(), plan)) {
    writer_.write_data(active, plan, now, burst);
    active.ack_missed_ride = active.receiver.owes_ack() || active.ack_copies_owed > 0;
    const bool struggles = plan.packets[0]->attempts >= kAttemptsToDoubtSize ||
                           plan.rail->probes_in_a_row() >= kProbesToDoubtSize;
    if (struggles && burst.segment_bytes() > wire::kMinPacketBytes) {
      active.size_search.suspect(plan.rail->route().remote, plan.rail->delay().median_ns(), now);
    }
  } else if (active.must_ack(now)) {
    writer_.write_ack(active, now, burst);
    ++resources_.counters.lone_acks_sent;
  } else {
    return false;
  }
  active.used_at = now;
  return true;
}

}  // namespace spindrift::transport
