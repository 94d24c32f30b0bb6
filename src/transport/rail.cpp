#include "transport/rail.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::size_t kAcksPerWindow = 4;
// An ACK that sat out an outage in some queue says nothing of the path, and must not set the pace.
constexpr Nanos kLongestRttNs = 250 * kMillisecond;

}  // namespace

Rail::Rail(SenderResources& resources, const Route& route, std::size_t packet_bytes)
    : resources_(resources),
      route_(route),
      packet_bytes_(packet_bytes),
      delay_(resources.config.initial_rtt_ns),
      window_(resources.config, packet_bytes),
      loss_(resources.config, delay_),
      paths_(resources.config, resources.random) {}

void Rail::resume(Nanos now, Nanos pause_ns) {
  bytes_since_ack_request_ = 0;
  if (pause_ns > 4 * delay_.base_ns()) window_.restart_after_pause(now);
}

bool Rail::may_send(Nanos now, bool urgent) {
  const bool has_room =
      in_flight_bytes_ == 0 || in_flight_bytes_ + packet_bytes_ / 2 <= window_.limit_bytes();
  waits_for_pace_ = has_room && now < paced_until_;
  if ((has_room || urgent) && now >= paced_until_) return true;
  window_.note_limited();
  return false;
}

bool Rail::plan_probe(Nanos now, BurstPlan& plan) {
  if (!std::exchange(probe_due_, false) || in_flight_.empty()) return false;
  SentPacket& oldest = *in_flight_.front();
  const bool others_arrived = loss_.judge(oldest) != LossDetector::Verdict::kUnknown;
  leave_flight(oldest);
  oldest.probed_path = oldest.path;
  plan.rail = this;
  plan.packets[plan.count++] = &oldest;
  plan.path = others_arrived ? paths_.for_repair(now, oldest.path) : paths_.for_probe(now, oldest.path);
  plan.flags = wire::kProbe;
  ++resources_.counters.tail_probes;
  return true;
}

void Rail::launch(Nanos now, BurstPlan& plan) {
  loss_.note_sent(now, in_flight_.empty());
  std::size_t bytes = 0;
  for (SentPacket* packet : std::span(plan.packets).first(plan.count)) {
    if (packet->attempts++ == 0) {
      packet->first_sent_at = now;
    } else {
      ++resources_.counters.repairs;
    }
    packet->rail = route_.remote;
    packet->path = plan.path;
    packet->in_flight = true;
    packet->ends_burst = false;
    packet->probe = plan.flags == wire::kProbe;
    packet->sent_at = now;
    packet->order = ++transmissions_;
    in_flight_.push_back(*packet);
    bytes += packet->charge_bytes();
  }
  plan.packets[plan.count - 1]->ends_burst = true;
  in_flight_bytes_ += bytes;
  paths_.note_burst(bytes);

  const std::size_t limit = window_.limit_bytes();
  if (limit < packet_bytes_) {
    // The latest round trip alone would make all senders of an incast swing together.
    const Nanos rtt_ns = (delay_.median_of_latest_ns(1) + delay_.median_ns()) / 2;
    paced_until_ = now + static_cast<Nanos>(rtt_ns * bytes / limit);
  }

  // An ACK costs the receiver as much as a burst, so ask only where one opens the window.
  bytes_since_ack_request_ += bytes;
  plan.ack_now |=
      kAcksPerWindow * bytes_since_ack_request_ >= limit || in_flight_bytes_ + packet_bytes_ / 2 > limit;
  if (plan.ack_now) bytes_since_ack_request_ = 0;
}

void Rail::handle_receipt(SentPacket& packet, const wire::Receipt& receipt, const Datagram& carrier) {
  const Nanos arrived_at = carrier.arrived_at;
  const bool latest = receipt.attempt == static_cast<std::uint8_t>(packet.attempts - 1);
  if (!latest && receipt.attempt != 0) return;
  if (!carrier.timed || receipt.held_ns == UINT32_MAX) {
    if (latest && packet.ends_burst) paths_.reward(packet.path);
    return;
  }
  const Nanos reported_at = arrived_at - receipt.held_ns;
  const Nanos rtt_ns = reported_at - (latest ? packet.sent_at : packet.first_sent_at);
  if (rtt_ns <= 0) return;  // a clock was stepped

  if (latest) {
    loss_.note_delivered(packet);
    loss_.note_report_as_of(reported_at);
    if (packet.probe && packet.attempts > 1) blame(packet.probed_path, arrived_at);
    judge_path(packet, rtt_ns, receipt.marked != 0, arrived_at);
  } else if (std::exchange(packet.probe, false)) {
    resources_.counters.spurious_repairs += packet.attempts - 1;
    loss_.note_needless_probe(arrived_at - packet.first_sent_at);
  }
  delay_.add(std::min(rtt_ns, kLongestRttNs), arrived_at);
  window_.note_sample(receipt.marked != 0);
  resources_.counters.rtt_ns.add(rtt_ns);
}

void Rail::judge_path(const SentPacket& packet, Nanos rtt_ns, bool marked, Nanos now) {
  const Nanos median_ns = delay_.median_ns();
  const Nanos jitter_ns = resources_.config.jitter_ns;
  const Nanos margin_ns = std::max({median_ns / 8, delay_.base_ns() / 4, jitter_ns / 2});
  if (rtt_ns > 3 * median_ns + 2 * jitter_ns) {
    blame(packet.path, now);
  } else if (packet.ends_burst && !marked && rtt_ns <= median_ns + margin_ns) {
    paths_.reward(packet.path);
  }
}

void Rail::note_acknowledged(SentPacket& packet, Nanos now) {
  // Of a repeated packet, only a receipt can say which transmission arrived.
  if (packet.attempts == 1) {
    loss_.note_delivered(packet);
    paths_.note_delivered(packet.path);
  }
  loss_.note_progress(now);
  answered_at_ = now;
  probes_in_a_row_ = 0;
  window_.note_delivered(packet.charge_bytes());
  round_over_ |= packet.sent_at >= window_.round_started_at();
  leave_flight(packet);
}

void Rail::judge_flight(Nanos now, IntrusiveList<SentPacket>& lost) {
  for (SentPacket* next = in_flight_.front(); next != nullptr;) {
    SentPacket& packet = *std::exchange(next, in_flight_.next(*next));
    const LossDetector::Verdict verdict = loss_.judge(packet);
    if (verdict == LossDetector::Verdict::kUnknown) break;
    if (verdict == LossDetector::Verdict::kOvertaken) continue;
    const bool on_live_path = verdict == LossDetector::Verdict::kDropped;
    window_.note_lost(packet.charge_bytes(), on_live_path, paths_.strikes(packet.path) > 0);
    if (!on_live_path) blame(packet.path, now);
    leave_flight(packet);
    lost.push_back(packet);
  }
  if (std::exchange(round_over_, false)) {
    window_.end_round(now, delay_);
    loss_.note_round_end();
  }
}

void Rail::evacuate(Nanos now, IntrusiveList<SentPacket>& lost) {
  while (SentPacket* packet = in_flight_.front()) {
    leave_flight(*packet);
    lost.push_back(*packet);
  }
  loss_.note_progress(now);  // ends the back-off, for when the rail returns
  probes_in_a_row_ = 0;
  probe_due_ = false;
}

void Rail::leave_flight(SentPacket& packet) {
  packet.unlink();
  if (std::exchange(packet.in_flight, false)) in_flight_bytes_ -= packet.charge_bytes();
}

void Rail::blame(Path path, Nanos now) {
  if (paths_.blame(path, now, delay_.median_ns())) ++resources_.counters.path_rests;
}

Nanos Rail::deadline() const {
  const Nanos probe_at = in_flight_.empty() || probe_due_ ? kNever : loss_.probe_at(*in_flight_.front());
  return waits_for_pace_ ? std::min(probe_at, paced_until_) : probe_at;
}

Nanos Rail::handle_timeout(Nanos read_up_to, Nanos now) {
  if (now >= paced_until_) waits_for_pace_ = false;
  if (in_flight_.empty() || probe_due_ || read_up_to < loss_.probe_at(*in_flight_.front())) return 0;
  if (probes_in_a_row_++ == 0) silent_since_ = now;
  probe_due_ = true;
  return loss_.note_probe(now);
}

}  // namespace spindrift::transport
