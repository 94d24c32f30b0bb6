#include "transport/rail.h"

#include <algorithm>

#include "base/serial.h"

namespace spindrift::transport {

Rail::Rail(SenderResources& resources, const Route& route, HostRail& host)
    : resources_(resources),
      host_(host),
      route_(route),
      loss_(resources.config, host.delay(), host.leeway()),
      paths_(resources.config, resources.random) {}

Rail::~Rail() { set_parked(true); }

bool Rail::may_send(Nanos now, bool urgent) {
  host_.prepare(now);
  const bool has_room = urgent || (host_.has_room() && !fills_window());
  resume_at_ = has_room && now < host_.paced_until() ? host_.paced_until() : kNever;
  if (!has_room || resume_at_ != kNever) {
    host_.controller().on_limited();
    return false;
  }
  NicGate& gate = resources_.gates[route_.local];
  if (urgent || gate.admits(now)) return true;
  resume_at_ = gate.retry_at() + resources_.random.below(kMicrosecond);  // so that no host is always first
  return false;
}

SentPacket* Rail::take_probe() { return std::exchange(probe_due_, false) ? in_flight_.front() : nullptr; }

SentPacket* Rail::empty_packet() const {
  SentPacket* newest = in_flight_.back();
  return newest != nullptr && newest->body.wire_bytes == 0 ? newest : nullptr;
}

void Rail::plan_probe(Nanos now, const SentPacket& silent, SentPacket& packet, BurstPlan& plan) {
  const Path failed = packet.attempts > 0 ? packet.path : silent.path;
  plan.path = was_overtaken(silent) ? paths_.for_repair(now, failed) : paths_.for_probe(now, failed);
  leave_flight(packet);
  packet.probed_path = failed;
  plan.rail = this;
  plan.add(packet);
  plan.flags = wire::kProbe;
  ++resources_.counters.tail_probes;
}

std::size_t Rail::launch(Nanos now, BurstPlan& plan) {
  loss_.note_sent(now, in_flight_.empty());
  std::size_t bytes = 0;
  for (SentPacket* packet : plan.trains()) {
    if (packet->attempts++ == 0) {
      packet->first_sent_at = now;
    } else {
      resources_.counters.repairs += packet->count;
    }
    packet->rail = route_.remote;
    packet->path = plan.path;
    packet->queue = plan.queue;
    packet->in_flight = true;
    packet->ends_burst = false;
    packet->probe = plan.flags == wire::kProbe;
    packet->sent_at = now;
    packet->order = transmissions_ + 1;
    transmissions_ += packet->count;
    in_flight_.push_back(*packet);
    bytes += packet->charge_bytes();
  }
  plan.last().ends_burst = true;
  if (const SentPacket& first = plan.first();
      first.attempts > 1 && first.body.wire_bytes > wire::kPieceBytes) {
    repeated_bytes_ = std::max(repeated_bytes_, first.body.wire_bytes);
    ++fruitless_repeats_;
  }
  in_flight_bytes_ += bytes;
  if (!parked_) host_.add_flight(bytes);
  if (plan.flags != wire::kProbe) host_.on_sent(now, bytes);
  resources_.gates[route_.local].on_sent(now, bytes);
  paths_.note_burst(bytes);
  return bytes;
}

Nanos Rail::time_ack(const wire::Header& header, const wire::AckHeader& ack, Nanos arrived_at) {
  const std::uint32_t transit_ns = static_cast<std::uint32_t>(arrived_at) - ack.clock_ns;
  return_paths_.add(header.path, transit_ns,
                    std::min(delay().base_ns() / 2, resources_.config.jitter_ns / 4));
  return return_delay_.measure(transit_ns, arrived_at);
}

void Rail::handle_receipt(SentPacket& packet, const wire::Receipt& receipt, const AckTimes& times) {
  const bool latest = receipt.attempt == static_cast<std::uint8_t>(packet.attempts - 1);
  if (receipt.attempt == 0 || (packet.attempts == 2 && receipt.has(wire::Receipt::kDuplicate)))
    packet.host_may_hold_it = false;
  if (!latest && receipt.attempt != 0) return;
  if (packet.attempts > 1 && std::exchange(packet.probe, false))
    judge_probe(packet, receipt, times.arrived_at);
  if (!times.timed || receipt.held_ns == UINT32_MAX) {
    if (latest && packet.ends_burst) paths_.reward(packet.path);
    // Whenever it arrived, the peer has had as long for the packets before it as a packet usually takes.
    if (latest) loss_.note_delivered(packet);
    if (latest) loss_.note_report_as_of(packet.sent_at + delay().base_ns() - times.unread_ns);
    return;
  }
  const Nanos reported_at = times.arrived_at - receipt.held_ns;
  const Nanos rtt_ns = reported_at - (latest ? packet.sent_at : packet.first_sent_at);
  if (rtt_ns <= 0) return;  // a clock was stepped

  if (latest) {
    loss_.note_delivered(packet);
    loss_.note_rtt(packet.path, rtt_ns);
    loss_.note_report_as_of(std::min(reported_at, times.arrived_at - times.unread_ns) -
                            times.return_delay_ns);
    judge_path(packet, rtt_ns - times.return_delay_ns, receipt.has(wire::Receipt::kMarked), times.arrived_at);
  }
  host_.delay().add(rtt_ns, times.return_delay_ns, times.arrived_at);
  host_.controller().on_sample(receipt.has(wire::Receipt::kMarked));
  resources_.counters.rtt_ns.add(rtt_ns);
}

// A duplicate that was not early shows only that an ACK was lost.
void Rail::judge_probe(const SentPacket& packet, const wire::Receipt& receipt, Nanos now) {
  const bool needless = receipt.attempt == 0 || receipt.has(wire::Receipt::kEarly);
  if (needless || receipt.has(wire::Receipt::kDuplicate)) ++resources_.counters.spurious_repairs;
  if (needless) return loss_.note_needless_probe(now - packet.first_sent_at);
  loss_.note_loss();
  if (!receipt.has(wire::Receipt::kDuplicate)) blame(packet.probed_path, now);
}

void Rail::judge_path(const SentPacket& packet, Nanos rtt_ns, bool marked, Nanos now) {
  const Nanos median_ns = delay().median_ns();
  const Nanos jitter_ns = resources_.config.jitter_ns;
  const Nanos margin_ns = std::max({median_ns / 8, delay().base_ns() / 4, jitter_ns / 8});
  if (rtt_ns > 3 * median_ns + 2 * jitter_ns) {
    blame(packet.path, now);
  } else if (packet.ends_burst && !marked && rtt_ns <= median_ns + margin_ns) {
    paths_.reward(packet.path);
  }
}

void Rail::note_acknowledged(SentPacket& packet, Nanos now) {
  // Of a repeated packet, only a receipt can say which transmission arrived.
  if (packet.attempts == 1) {
    packet.host_may_hold_it = false;
    loss_.note_delivered(packet);
    paths_.note_delivered(packet.path);
    resources_.gates[route_.local].on_delivered(packet.sent_at);
    if (probes_in_a_row_ > 0 && empty_packet() != nullptr && packet.body.wire_bytes > 0)
      loss_.note_needless_probe(now - packet.sent_at);
  } else if (packet.probe) {  // the probe would have had a receipt
    ++resources_.counters.spurious_repairs;
    loss_.note_needless_probe(now - packet.first_sent_at);
  }
  // Whichever it was, it has overtaken what left before the first.
  if (const SentPacket* oldest = in_flight_.front();
      packet.attempts > 1 && oldest != nullptr && oldest->sent_at < packet.first_sent_at)
    loss_.note_overtaken(*oldest);
  if (packet.body.wire_bytes >= repeated_bytes_) fruitless_repeats_ = repeated_bytes_ = 0;
  loss_.note_progress(now);
  answered_at_ = now;
  probes_in_a_row_ = 0;
  was_held_ = false;
  host_.on_delivered(now, packet.charge_bytes(), packet.sent_at);
  resources_.probes.on_delivered(std::size_t{packet.count} * packet.body.wire_bytes);
  leave_flight(packet);
  set_parked(false);
}

void Rail::judge_flight(Nanos now, std::uint32_t horizon, IntrusiveList<SentPacket>& lost) {
  for (SentPacket* next = in_flight_.front(); next != nullptr;) {
    SentPacket& packet = *std::exchange(next, in_flight_.next(*next));
    const LossDetector::Verdict verdict = loss_.judge(packet);
    if (verdict == LossDetector::Verdict::kUnknown) break;
    if (verdict == LossDetector::Verdict::kOvertaken || serial_distance(horizon, packet.sequence) >= 0)
      continue;
    const bool on_live_path = verdict == LossDetector::Verdict::kDropped;
    for (int left = packet.count; left > 0; --left) {
      host_.controller().on_lost(packet.charge_bytes_each(), on_live_path, paths_.strikes(packet.path) > 0);
      loss_.note_loss();
    }
    if (packet.ends_burst) host_.controller().on_burst_lost();
    if (!on_live_path) blame(packet.path, now);
    leave_flight(packet);
    lost.push_back(packet);
  }
  host_.end_round_if_over(now);
}

void Rail::evacuate(Nanos now, IntrusiveList<SentPacket>& lost) {
  while (SentPacket* packet = in_flight_.front()) {
    leave_flight(*packet);
    lost.push_back(*packet);
  }
  loss_.note_progress(now);  // ends the back-off, for when the rail returns
  probes_in_a_row_ = 0;
  probe_due_ = false;
  set_parked(false);
}

void Rail::leave_flight(SentPacket& packet) {
  packet.unlink();
  if (!std::exchange(packet.in_flight, false)) return;
  in_flight_bytes_ -= packet.charge_bytes();
  if (!parked_) host_.remove_flight(packet.charge_bytes());
}

void Rail::set_parked(bool parked) {
  if (std::exchange(parked_, parked) == parked) return;
  parked ? host_.remove_flight(in_flight_bytes_) : host_.add_flight(in_flight_bytes_);
}

void Rail::blame(Path path, Nanos now) {
  if (paths_.blame(path, now, delay().median_ns())) ++resources_.counters.path_rests;
}

Nanos Rail::deadline() const {
  const Nanos probe_at = in_flight_.empty() || probe_due_ ? kNever : loss_.probe_at(*in_flight_.front());
  return std::min(probe_at, resume_at_);
}

// A packet that was still here when we last looked may have left only just now.
Nanos Rail::handle_timeout(Nanos read_up_to, Nanos now) {
  if (now >= resume_at_) resume_at_ = kNever;
  if (in_flight_.empty() || probe_due_ || read_up_to < loss_.probe_at(*in_flight_.front())) return 0;
  const SentPacket& oldest = *in_flight_.front();
  const Nanos sent_at = was_overtaken(oldest) ? oldest.sent_at : in_flight_.back()->sent_at;
  const bool held = now - oldest.sent_at < NicGate::kLongestWaitNs && host_.still_holds(sent_at);
  if (!std::exchange(was_held_, held) && !held) {
    if (probes_in_a_row_++ == 0) silent_since_ = now;
    probe_due_ = true;
    set_parked(true);
  }
  return loss_.note_probe(oldest, now);
}

}  // namespace spindrift::transport
