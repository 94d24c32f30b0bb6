#include "transport/sender.h"

#include <algorithm>
#include <bit>

#include "base/serial.h"

namespace spindrift::transport {
namespace {

// The receiver's bitmap starts up to 63 numbers below the first gap.
constexpr std::size_t kMaxUnacknowledged = wire::kWindowPackets - 64;
constexpr std::size_t kAcksPerWindow = 4;

bool fits_burst(const BurstPlan& plan, const Body& body, std::size_t header_bytes) {
  if (plan.count == 0) return true;
  const std::size_t segment_bytes = plan.packets[0]->body.wire_bytes;
  return plan.count < Burst::kMaxPackets && plan.packets[plan.count - 1]->body.wire_bytes == segment_bytes &&
         body.wire_bytes <= segment_bytes &&
         plan.count * (header_bytes + segment_bytes) + header_bytes + body.wire_bytes <= plan.most_bytes;
}

}  // namespace

Sender::Sender(SenderResources& resources, Position position, std::size_t packet_bytes)
    : resources_(resources),
      packet_bytes_(packet_bytes),
      position_(position),
      queue_(resources.parcels),
      delay_(resources.config.initial_rtt_ns),
      window_(resources.config, packet_bytes),
      loss_(resources.config, delay_),
      paths_(resources.config.paths, resources.random) {}

Sender::~Sender() {
  while (!unacknowledged_.empty()) {
    SentPacket* packet = unacknowledged_.pop_front();
    if (packet == nullptr) continue;
    packet->body.loan = nullptr;  // its lender may be gone
    release(*packet);
  }
}

bool Sender::plan_burst(Nanos now, std::size_t header_bytes, BurstPlan& plan) {
  plan.count = 0;
  plan.flags = 0;
  plan.ack_now = true;
  if (std::exchange(probe_due_, false) && !in_flight_.empty()) {
    SentPacket& oldest = *in_flight_.front();
    const bool others_arrived = loss_.judge(oldest) != LossDetector::Verdict::kUnknown;
    leave_flight(oldest);
    oldest.probed_path = oldest.path;
    plan.packets[plan.count++] = &oldest;
    plan.path = others_arrived ? paths_.for_repair(now, oldest.path) : paths_.for_probe(now, oldest.path);
    plan.flags = wire::kProbe;
    ++resources_.counters.tail_probes;
  } else if (!has_work() || !may_send(now)) {
    return false;
  } else if (!lost_.empty()) {
    plan_repairs(header_bytes, plan);
    plan.path = paths_.for_repair(now, plan.packets[0]->path);
  } else {
    plan.path = paths_.for_data(now);
    plan_new_packets(header_bytes, plan);
  }
  launch(now, plan);
  return true;
}

bool Sender::may_send(Nanos now) {
  if (unacknowledged_.empty() && now - idle_since_ > 4 * delay_.base_ns()) window_.restart_after_pause(now);
  // The first gap holds the window shut until it is repaired, so its repair cannot wait for room.
  const bool urgent = !lost_.empty() && lost_.front() == unacknowledged_.front();
  const bool has_room =
      in_flight_bytes_ == 0 || in_flight_bytes_ + packet_bytes_ / 2 <= window_.limit_bytes();
  waits_for_pace_ = has_room && now < paced_until_;
  if ((has_room || urgent) && now >= paced_until_) {
    return !lost_.empty() || unacknowledged_.size() < kMaxUnacknowledged;
  }
  window_.note_limited();
  return false;
}

void Sender::plan_repairs(std::size_t header_bytes, BurstPlan& plan) {
  plan.most_bytes = window_.burst_bytes();
  while (!lost_.empty() && fits_burst(plan, lost_.front()->body, header_bytes)) {
    plan.packets[plan.count++] = lost_.pop_front();
  }
}

void Sender::plan_new_packets(std::size_t header_bytes, BurstPlan& plan) {
  // A path that has failed proves itself with one packet.
  plan.most_bytes = paths_.strikes(plan.path) > 0 ? 0 : window_.burst_bytes();
  plan.ack_now = false;
  const SendQueue::Lane lane = queue_.next_lane();
  while (!queue_.empty(lane) && unacknowledged_.size() < kMaxUnacknowledged) {
    const Body body = queue_.peek(lane, packet_bytes_ - header_bytes);
    if (!fits_burst(plan, body, header_bytes)) {
      if (plan.most_bytes < resources_.config.max_burst_bytes) window_.note_limited();
      break;
    }
    queue_.pop(lane, body);
    SentPacket& packet = resources_.packets.create();
    packet.body = body;
    packet.sequence = position_.next_sequence++;
    unacknowledged_.push_back(&packet);
    plan.packets[plan.count++] = &packet;
    loan_awaits_ack_ |= body.loan != nullptr;
  }
}

void Sender::launch(Nanos now, BurstPlan& plan) {
  loss_.note_sent(now, in_flight_.empty());
  std::size_t bytes = 0;
  for (SentPacket* packet : std::span(plan.packets).first(plan.count)) {
    if (packet->attempts++ == 0) {
      packet->first_sent_at = now;
    } else {
      ++resources_.counters.repairs;
    }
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
  if (limit < packet_bytes_)
    paced_until_ = now + static_cast<Nanos>(delay_.median_of_latest_ns(1) * bytes / limit);
  if (has_work()) plan.flags |= wire::kBacklog;

  // An ACK costs the receiver as much as a burst, so ask only where one opens the window or ends a wait.
  bytes_since_ack_request_ += bytes;
  plan.ack_now |= kAcksPerWindow * bytes_since_ack_request_ >= limit ||
                  in_flight_bytes_ + packet_bytes_ / 2 > limit || (loan_awaits_ack_ && queue_.empty());
  if (plan.ack_now) {
    bytes_since_ack_request_ = 0;
    loan_awaits_ack_ = false;
  }
}

SentPacket* Sender::find(std::uint32_t sequence) {
  const std::uint32_t index = sequence - first_unacknowledged();
  return index < unacknowledged_.size() ? unacknowledged_[index] : nullptr;
}

bool Sender::handle_ack(const wire::Ack& ack, const Datagram& carrier) {
  const Nanos arrived_at = carrier.arrived_at;
  if (serial_distance(position_.next_sequence, ack.header.next_expected) > 0) return false;
  window_.set_credit(ack.header.credit_bytes, ack.header.senders);
  if (const auto more = static_cast<std::int16_t>(ack.header.needless_repairs - position_.needless_repairs);
      more > 0) {
    position_.needless_repairs = ack.header.needless_repairs;
    resources_.counters.spurious_repairs += more;
    loss_.note_needless_repair();
  }
  if (unacknowledged_.empty()) return true;

  for (std::size_t index = 0; index < ack.header.receipts; ++index)
    handle_receipt(ack.receipt(index), arrived_at, carrier.timed);
  for (std::uint32_t sequence = first_unacknowledged();
       serial_distance(sequence, ack.header.next_expected) > 0;) {
    acknowledge(sequence++, arrived_at);
  }
  for (std::uint32_t word = 0; word < ack.header.bitmap_words; ++word) {
    for (std::uint64_t bits = ack.bitmap_word(word); bits != 0; bits &= bits - 1) {
      acknowledge(ack.bitmap_start() + 64 * word + std::countr_zero(bits), arrived_at);
    }
  }
  while (!unacknowledged_.empty() && unacknowledged_.front() == nullptr) unacknowledged_.pop_front();
  if (unacknowledged_.empty()) {
    idle_since_ = arrived_at;
    bytes_since_ack_request_ = 0;
  }

  detect_losses(arrived_at);
  if (std::exchange(round_over_, false)) {
    window_.end_round(arrived_at, delay_);
    loss_.note_round_end();
  }
  return true;
}

void Sender::handle_receipt(const wire::Receipt& receipt, Nanos arrived_at, bool timed) {
  SentPacket* packet = find(receipt.sequence);
  if (packet == nullptr) return;
  const bool latest = receipt.attempt == static_cast<std::uint8_t>(packet->attempts - 1);
  if (!latest && receipt.attempt != 0) return;
  if (!timed || receipt.held_ns == UINT32_MAX) {
    if (latest && packet->ends_burst) paths_.reward(packet->path);
    return;
  }
  const Nanos reported_at = arrived_at - receipt.held_ns;
  const Nanos rtt_ns = reported_at - (latest ? packet->sent_at : packet->first_sent_at);
  if (rtt_ns <= 0) return;  // a clock was stepped

  if (latest) {
    loss_.note_delivered(*packet);
    loss_.note_report_as_of(reported_at);
    if (packet->probe && packet->attempts > 1) blame(packet->probed_path, arrived_at);
    judge_path(*packet, rtt_ns, receipt.marked != 0, arrived_at);
  } else if (std::exchange(packet->probe, false)) {
    ++resources_.counters.spurious_repairs;
    loss_.note_needless_probe(arrived_at - packet->first_sent_at);
  }
  delay_.add(rtt_ns, arrived_at);
  window_.note_sample(receipt.marked != 0);
  resources_.counters.rtt_ns.add(rtt_ns);
}

void Sender::judge_path(const SentPacket& packet, Nanos rtt_ns, bool marked, Nanos now) {
  const Nanos median_ns = delay_.median_ns();
  const Nanos jitter_ns = resources_.config.jitter_ns;
  if (rtt_ns > 3 * median_ns + 2 * jitter_ns) {
    blame(packet.path, now);
  } else if (packet.ends_burst && !marked && rtt_ns <= median_ns + std::max(median_ns / 8, jitter_ns / 2)) {
    paths_.reward(packet.path);
  }
}

void Sender::acknowledge(std::uint32_t sequence, Nanos now) {
  SentPacket* packet = find(sequence);
  if (packet == nullptr) return;
  unacknowledged_[sequence - first_unacknowledged()] = nullptr;
  // Of a repeated packet, only a receipt can say which transmission arrived.
  if (packet->attempts == 1) loss_.note_delivered(*packet);
  loss_.note_progress(now);
  silence_ns_ = 0;
  window_.note_delivered(packet->charge_bytes());
  round_over_ |= packet->sent_at >= window_.round_started_at();
  leave_flight(*packet);
  release(*packet);
}

void Sender::detect_losses(Nanos now) {
  for (SentPacket* next = in_flight_.front(); next != nullptr;) {
    SentPacket& packet = *std::exchange(next, in_flight_.next(*next));
    const LossDetector::Verdict verdict = loss_.judge(packet);
    if (verdict == LossDetector::Verdict::kUnknown) return;
    if (verdict == LossDetector::Verdict::kOvertaken) continue;
    const bool on_live_path = verdict == LossDetector::Verdict::kDropped;
    if (!on_live_path) blame(packet.path, now);
    window_.note_lost(packet.charge_bytes(), on_live_path);
    leave_flight(packet);
    lost_.push_back(packet);
  }
}

void Sender::leave_flight(SentPacket& packet) {
  packet.unlink();
  if (std::exchange(packet.in_flight, false)) in_flight_bytes_ -= packet.charge_bytes();
}

void Sender::blame(Path path, Nanos now) {
  if (paths_.blame(path, now, delay_.median_ns())) ++resources_.counters.path_rests;
}

void Sender::release(SentPacket& packet) {
  if (packet.body.parcel != nullptr) resources_.parcels.destroy(*packet.body.parcel);
  if (link::Loan* loan = packet.body.loan; loan != nullptr && --loan->open_fragments == 0) {
    resources_.finished_loans.push_back(loan);
  }
  resources_.packets.destroy(packet);
}

Nanos Sender::deadline() const {
  const Nanos probe_at = in_flight_.empty() || probe_due_ ? kNever : loss_.probe_at(*in_flight_.front());
  return waits_for_pace_ ? std::min(probe_at, paced_until_) : probe_at;
}

bool Sender::handle_timeout(Nanos read_up_to, Nanos now) {
  if (now >= paced_until_) waits_for_pace_ = false;
  if (in_flight_.empty() || probe_due_ || read_up_to < loss_.probe_at(*in_flight_.front())) return true;
  silence_ns_ += loss_.note_probe(now);
  probe_due_ = true;
  return silence_ns_ < resources_.config.peer_timeout_ns;
}

void Sender::abandon() {
  while (!unacknowledged_.empty()) {
    if (SentPacket* packet = unacknowledged_.pop_front()) release(*packet);
  }
  while (link::Loan* loan = queue_.abandon_next_loan()) resources_.finished_loans.push_back(loan);
  in_flight_bytes_ = 0;
}

}  // namespace spindrift::transport
