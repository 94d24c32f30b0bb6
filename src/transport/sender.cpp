#include "transport/sender.h"

#include <algorithm>
#include <bit>

#include "base/prefetch.h"
#include "base/serial.h"

namespace spindrift::transport {
namespace {

// The receiver's bitmap starts up to 63 numbers below the first gap.
constexpr std::size_t kMaxUnacknowledged = wire::kWindowPackets - 64;
constexpr std::uint32_t kPacketsAhead = 8;

bool fits_burst(const BurstPlan& plan, const Body& body, const PacketShape& shape) {
  if (plan.count == 0) return true;
  const std::size_t segment_bytes = plan.packets[0]->body.wire_bytes;
  return plan.count < Burst::kMaxPackets && plan.packets[plan.count - 1]->body.wire_bytes == segment_bytes &&
         body.wire_bytes <= segment_bytes && segment_bytes <= shape.room_bytes() &&
         (plan.count + 1) * shape.overhead_bytes + plan.count * segment_bytes + body.wire_bytes <=
             plan.most_bytes;
}

}  // namespace

Sender::Sender(SenderResources& resources, RailSet& rails, Position position)
    : resources_(resources), rails_(rails), position_(position), queue_(resources.parcels) {}

Sender::~Sender() {
  while (!unacknowledged_.empty()) {
    SentPacket* packet = unacknowledged_.pop_front();
    if (packet == nullptr) continue;
    packet->body.loan = nullptr;  // its lender may be gone
    release(*packet);
  }
}

bool Sender::plan_burst(Nanos now, const PacketShape& shape, BurstPlan& plan) {
  plan.count = 0;
  plan.flags = 0;
  plan.ack_now = true;
  if (!probes_due_ || !plan_probe(now, plan)) {
    plan.rail = has_work() ? rail_with_room(now) : nullptr;
    if (plan.rail == nullptr) return false;
    if (lost_.empty()) {
      plan.path = plan.rail->paths().for_data(now);
      plan_new_packets(shape, plan);
    } else {
      plan_repairs(shape, plan);
      plan.path = plan.rail->paths().for_repair(now, plan.packets[0]->path);
    }
  }
  plan.ack_now |= loan_awaits_ack_ && queue_.empty();  // its lender waits
  plan.rail->launch(now, plan);
  if (plan.ack_now) loan_awaits_ack_ = false;
  if (has_work()) plan.flags |= wire::kBacklog;
  return true;
}

bool Sender::plan_probe(Nanos now, BurstPlan& plan) {
  probes_due_ = false;
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    if (plan.count == 0) rails_[index].plan_probe(now, plan);
    probes_due_ |= rails_[index].probe_due();
  }
  return plan.count > 0;
}

Rail* Sender::rail_with_room(Nanos now) {
  if (unacknowledged_.empty()) {
    for (std::size_t index = 0; index < rails_.size(); ++index) rails_[index].resume(now, now - idle_since_);
  }
  // The first gap holds the window shut until it is repaired, so its repair cannot wait for room.
  Rail* rail = rails_.choose(now, !lost_.empty() && lost_.front() == unacknowledged_.front());
  return !lost_.empty() || unacknowledged_.size() < kMaxUnacknowledged ? rail : nullptr;
}

void Sender::plan_repairs(const PacketShape& shape, BurstPlan& plan) {
  plan.most_bytes = plan.rail->window().burst_bytes();
  while (!lost_.empty() && fits_burst(plan, lost_.front()->body, shape)) {
    plan.packets[plan.count++] = lost_.pop_front();
  }
}

void Sender::plan_new_packets(const PacketShape& shape, BurstPlan& plan) {
  CongestionWindow& window = plan.rail->window();
  // A path that has failed proves itself with one packet.
  plan.most_bytes = plan.rail->paths().strikes(plan.path) > 0 ? 0 : window.burst_bytes();
  plan.ack_now = false;
  const SendQueue::Lane lane = queue_.next_lane();
  while (!queue_.empty(lane) && unacknowledged_.size() < kMaxUnacknowledged) {
    const Body body = queue_.peek(lane, shape.room_bytes());
    if (!fits_burst(plan, body, shape)) {
      if (plan.most_bytes < resources_.config.max_burst_bytes) window.note_limited();
      break;
    }
    queue_.pop(lane, body);
    resources_.packets.prefetch_free(kPacketsAhead);
    SentPacket& packet = resources_.packets.create();
    packet.body = body;
    packet.sequence = position_.next_sequence++;
    unacknowledged_.push_back(&packet);
    plan.packets[plan.count++] = &packet;
    loan_awaits_ack_ |= body.loan != nullptr;
  }
}

SentPacket* Sender::find(std::uint32_t sequence) {
  const std::uint32_t index = sequence - first_unacknowledged();
  return index < unacknowledged_.size() ? unacknowledged_[index] : nullptr;
}

bool Sender::handle_ack(const wire::Ack& ack, const Datagram& carrier) {
  const Nanos arrived_at = carrier.arrived_at;
  if (serial_distance(position_.next_sequence, ack.header.next_expected) > 0) return false;
  handle_advice(ack.header);
  if (unacknowledged_.empty()) return true;

  for (std::size_t index = 0; index < ack.header.receipts; ++index) {
    const wire::Receipt receipt = ack.receipt(index);
    if (SentPacket* packet = find(receipt.sequence))
      rails_[packet->rail].handle_receipt(*packet, receipt, carrier);
  }
  for (std::uint32_t sequence = first_unacknowledged();
       serial_distance(sequence, ack.header.next_expected) > 0;) {
    // The payload that has passed since they were sent has pushed them out of the cache.
    if (const SentPacket* soon = find(sequence + kPacketsAhead)) prefetch(soon, sizeof(*soon));
    acknowledge(sequence++, arrived_at);
  }
  for (std::uint32_t word = 0; word < ack.header.bitmap_words; ++word) {
    for (std::uint64_t bits = ack.bitmap_word(word); bits != 0; bits &= bits - 1) {
      acknowledge(ack.bitmap_start() + 64 * word + std::countr_zero(bits), arrived_at);
    }
  }
  while (!unacknowledged_.empty() && unacknowledged_.front() == nullptr) {
    unacknowledged_.pop_front();
    stalled_ns_ = 0;
  }
  if (unacknowledged_.empty()) idle_since_ = arrived_at;
  for (std::size_t index = 0; index < rails_.size(); ++index) rails_[index].judge_flight(arrived_at, lost_);
  return true;
}

void Sender::handle_advice(const wire::AckHeader& ack) {
  const auto needless = static_cast<std::int16_t>(ack.needless_repairs - position_.needless_repairs);
  if (needless > 0) {
    position_.needless_repairs = ack.needless_repairs;
    resources_.counters.spurious_repairs += needless;
  }
  const std::size_t credit_bytes = rails_.size() == 1 ? ack.credit_bytes : ack.credit_bytes / rails_.in_use();
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    rails_[index].window().set_credit(credit_bytes, ack.senders);
    if (needless > 0) rails_[index].loss().note_needless_repair();
  }
}

void Sender::acknowledge(std::uint32_t sequence, Nanos now) {
  SentPacket* packet = find(sequence);
  if (packet == nullptr) return;
  unacknowledged_[sequence - first_unacknowledged()] = nullptr;
  rails_[packet->rail].note_acknowledged(*packet, now);
  release(*packet);
}

void Sender::release(SentPacket& packet) {
  if (packet.body.parcel != nullptr) resources_.parcels.destroy(*packet.body.parcel);
  if (link::Loan* loan = packet.body.loan; loan != nullptr && --loan->open_fragments == 0) {
    resources_.finished_loans.push_back(loan);
  }
  resources_.packets.destroy(packet);
}

Nanos Sender::deadline() const {
  Nanos due_at = kNever;
  for (std::size_t index = 0; index < rails_.size(); ++index)
    due_at = std::min(due_at, rails_[index].deadline());
  return due_at;
}

bool Sender::handle_timeout(Nanos read_up_to, Nanos now) {
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    const Nanos silence_ns = rails_[index].handle_timeout(read_up_to, now);
    if (silence_ns == 0) continue;
    // The silences of several rails overlap.
    stalled_ns_ += std::min(silence_ns, now - std::exchange(probed_at_, now));
    probes_due_ = true;
    rails_.handle_silence(rails_[index], now, lost_);
  }
  return stalled_ns_ < resources_.config.peer_timeout_ns;
}

void Sender::abandon() {
  while (!unacknowledged_.empty()) {
    if (SentPacket* packet = unacknowledged_.pop_front()) release(*packet);
  }
  while (link::Loan* loan = queue_.abandon_next_loan()) resources_.finished_loans.push_back(loan);
}

}  // namespace spindrift::transport
