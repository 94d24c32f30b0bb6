#include "transport/sender.h"

#include <algorithm>

#include "base/serial.h"

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxUnacknowledged = wire::kWindowPackets - 64;  // the rest is for empty probes
// A silent peer is given up after one timeout. One that answers but gets no data has longer.
constexpr Nanos kStalledTimeouts = 4;
constexpr double kWireHeadroom = 1.125;
constexpr int kDataProbes = 2;                   // in a row; after these the packet's size may be what fails
constexpr std::size_t kStripeBytes = 80 * kKiB;  // at most: one long burst, and a message's short end
// A peer's reply to a first part takes this long on top of the round trip, and no link is taken to be faster.
constexpr Nanos kReplyNs = 20 * kMicrosecond;
constexpr std::uint64_t kMostBytesPerNs = 50;
constexpr std::uint64_t kQueuedRoundTrips = 4;  // of first parts, which hold up envelopes and grants

// How many more packets with such a body the burst takes. It takes any as its first.
std::size_t room_for(const Body& body, const BurstPlan& plan, const PacketShape& shape) {
  const std::size_t least = plan.packets == 0 ? 1 : 0;
  const std::size_t full_bytes = plan.packets == 0 ? body.wire_bytes : plan.first().body.wire_bytes;
  if (body.wire_bytes > full_bytes || full_bytes > shape.room_bytes() ||
      (plan.packets > 0 && plan.last().body.wire_bytes != full_bytes)) {
    return least;
  }
  const std::size_t left_bytes =
      plan.most_bytes - std::min(plan.most_bytes, plan.packets * (shape.overhead_bytes + full_bytes));
  const std::size_t count =
      std::min(left_bytes / (shape.overhead_bytes + body.wire_bytes), Burst::kMaxPackets - plan.packets);
  return std::clamp(count, least, body.wire_bytes == full_bytes ? SIZE_MAX : 1);
}

bool is_copied(const Body& body, const BurstPlan& plan) {
  return plan.copies_loans && body.loan != nullptr && body.loan->may_be_copied;
}

}  // namespace

Sender::Sender(SenderResources& resources, RailSet& rails, RemoteHost& host, RemoteHost::Turn& turn,
               Position position)
    : resources_(resources),
      rails_(rails),
      host_(host),
      turn_(turn),
      position_(position),
      queue_(resources.parcels),
      unacknowledged_(resources, position.next_sequence),
      asked_sequence_(position.next_sequence - 1),
      spill_queue_(static_cast<std::uint8_t>(resources.random.below(UINT8_MAX))) {}

// Bytes on the wire take no room at the peer, so they come on top of its credit. Among several senders
// that would favour the fastest, so it counts for less.
std::size_t Sender::credit_limit_bytes() const {
  const Rail& rail = rails_.first_in_use();
  const double wire_bytes =
      rail.host().controller().delivery_rate() *
      static_cast<double>(static_cast<Nanos>(rails_.in_use()) * rail.delay().median_ns());
  return position_.credit_bytes +
         static_cast<std::size_t>(kWireHeadroom * wire_bytes) / rail.host().controller().senders();
}

std::uint64_t Sender::round_trip_room_bytes() const {
  const Rail& rail = rails_.first_in_use();
  const std::uint64_t bytes =
      std::min({rails_.in_use() * rail.host().controller().window_bytes(), credit_limit_bytes(),
                kMostBytesPerNs * static_cast<std::uint64_t>(rail.delay().median_ns() + kReplyNs)});
  return std::min(bytes, kQueuedRoundTrips * bytes - std::min(kQueuedRoundTrips * bytes, queue_.bytes()));
}

bool Sender::plan_burst(Nanos now, const PacketShape& shape, BurstPlan& plan) {
  plan.packets = plan.train_count = 0;
  plan.flags = 0;
  plan.room = {};
  plan.copies_loans = false;
  bool repairs = true;
  if (!probes_due_ || !plan_probe(now, plan)) {
    plan.rail = rail_with_room(now);
    if (plan.rail == nullptr) return false;
    repairs = !lost_.empty();
    if (repairs) {
      plan_repairs(shape, plan);
      plan.path = plan.rail->paths().for_repair(now, plan.first().path);
    } else {
      plan.path = plan.rail->paths().for_data(now);
      plan_new_packets(shape, plan);
    }
    if (plan.last().count > 1) part_last_packet(plan);
    if (!repairs && (plan.packets > 1 || plan.first().body.loan != nullptr)) plan_room(now, shape, plan);
  }
  plan.queue = choose_queue(plan);
  request_ack(plan, plan.rail->launch(now, plan), repairs);
  if (has_work()) plan.flags |= wire::kBacklog;
  return true;
}

void Sender::request_ack(BurstPlan& plan, std::size_t bytes, bool repairs) {
  HostRail& host = plan.rail->host();
  const std::size_t window_bytes = host.controller().window_bytes();
  const std::size_t own_bytes = rails_.in_flight_bytes();
  const bool near_credit = 2 * (own_bytes + queue_.bytes()) > position_.credit_bytes;
  const std::size_t credit_bytes = near_credit ? credit_limit_bytes() : SIZE_MAX;
  // A window that never has to ask for ACKs is twice what is in flight.
  const bool crowds_window = 2 * (host.in_flight_bytes() + queue_.bytes()) > window_bytes;
  if (2 * host.in_flight_bytes() > window_bytes) host.controller().on_limited();
  const SentPacket* asker = unacknowledged_.find(asked_sequence_);
  plan.ack_now = ack_requests_.asks({.bytes = bytes,
                                     .limit_bytes = std::min(window_bytes, credit_bytes),
                                     .repairs = repairs,
                                     .has_loans = std::ranges::any_of(plan.trains(),
                                                                      [&](const SentPacket* packet) {
                                                                        return packet->body.loan != nullptr &&
                                                                               !is_copied(packet->body, plan);
                                                                      }),
                                     .crowds_window = crowds_window || near_credit,
                                     .fills_window = !host.has_room() || !host_.waiting.empty(),
                                     .fills_credit = own_bytes >= credit_bytes,
                                     .answer_is_due = asker != nullptr && asker->in_flight,
                                     .empties_queue = queue_.empty()});
  if (plan.ack_now) asked_sequence_ = plan.last().sequence;
  plan.patience = AckRequests::patience_to_offer(plan.rail->loss().patience_ns());
}

// A probe repairs the silent packet if that is cheap or likely to be needed. Else an empty packet only asks.
bool Sender::plan_probe(Nanos now, BurstPlan& plan) {
  probes_due_ = false;
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    Rail& rail = rails_[index];
    if (SentPacket* silent = plan.packets == 0 ? rail.take_probe() : nullptr) {
      silent = &unacknowledged_.first_of(*silent, 1);
      SentPacket* asker = rail.empty_packet();
      const std::size_t bytes = silent->body.wire_bytes;
      const bool repairs = bytes <= link::kMaxUncutBytes ||
                           (rail.probes_in_a_row() <= kDataProbes &&
                            (rail.was_overtaken(*silent) ||
                             (!rail.loss().expects_late_acks() && resources_.probes.spend(bytes, now)))) ||
                           (asker == nullptr && unacknowledged_.size() == wire::kWindowPackets);
      rail.plan_probe(now, *silent,
                      repairs            ? *silent
                      : asker != nullptr ? *asker
                                         : unacknowledged_.add({}, 1),
                      plan);
    }
    probes_due_ |= rail.probe_due();
  }
  return plan.packets > 0;
}

// The host's peers take turns at its windows. One that its own limits hold back does not stand in line.
Rail* Sender::rail_with_room(Nanos now) {
  const std::size_t in_flight_bytes = rails_.in_flight_bytes();
  // The first gap holds the window shut until it is repaired, and a grant or a credit may hold the peer's.
  const bool urgent = lost_.empty() ? in_flight_bytes == 0 && queue_.is_small()
                                    : lost_.front()->sequence == unacknowledged_.begin();
  const bool has_credit = in_flight_bytes < position_.credit_bytes || in_flight_bytes == 0 ||
                          in_flight_bytes < credit_limit_bytes();
  if (!has_work() || (lost_.empty() && unacknowledged_.size() >= kMaxUnacknowledged) ||
      (!urgent && !has_credit)) {
    turn_.unlink();
    return nullptr;
  }
  const bool is_next = host_.waiting.empty() || host_.waiting.front() == &turn_;
  Rail* rail = is_next || urgent ? rails_.choose(now, urgent) : nullptr;
  if (rail != nullptr || rails_.fill_windows()) {
    turn_.unlink();
  } else if (!turn_.linked()) {
    host_.waiting.push_back(turn_);
  }
  return rail;
}

std::size_t Sender::burst_limit_bytes(Rail& rail) const {
  const std::size_t bytes = rail.host().controller().burst_bytes();
  return 2 * bytes <= position_.credit_bytes ? bytes : std::min(bytes, credit_limit_bytes() / 2);
}

void Sender::plan_repairs(const PacketShape& shape, BurstPlan& plan) {
  plan.most_bytes = burst_limit_bytes(*plan.rail);
  while (SentPacket* lost = lost_.front()) {
    const std::size_t count = room_for(lost->body, plan, shape);
    if (count == 0) break;
    plan.add(unacknowledged_.first_of(*lost, count));
    lost_.pop_front();
  }
}

void Sender::plan_new_packets(const PacketShape& shape, BurstPlan& plan) {
  Controller& controller = plan.rail->host().controller();
  // A path that has failed proves itself with one packet.
  plan.most_bytes = plan.rail->paths().strikes(plan.path) > 0 ? 0 : burst_limit_bytes(*plan.rail);
  const SendQueue::Lane lane = queue_.next_lane();
  while (!queue_.empty(lane) && unacknowledged_.size() < kMaxUnacknowledged) {
    const Body body = queue_.peek(lane, shape.room_bytes());
    const std::size_t count = std::min({room_for(body, plan, shape), SendQueue::train_length(body),
                                        kMaxUnacknowledged - unacknowledged_.size()});
    if (count == 0) {
      if (controller.burst_bytes() < resources_.config.max_burst_bytes) controller.on_burst_limited();
      break;
    }
    queue_.pop(lane, body, count);
    plan.add(unacknowledged_.add(body, count));
  }
}

// The peer's receipt names it, and an ACK may ride on it.
void Sender::part_last_packet(BurstPlan& plan) {
  SentPacket& last = plan.last();
  plan.all_trains[plan.train_count - 1] = &unacknowledged_.first_of(last, last.count - 1);
  plan.all_trains[plan.train_count++] = &last;
}

// A short burst goes through the send buffer only if that lets a loan go back.
void Sender::plan_room(Nanos now, const PacketShape& shape, BurstPlan& plan) {
  const std::size_t body_bytes = plan.first().body.wire_bytes;
  if (!resources_.wants_send_buffer() || body_bytes > shape.room_bytes()) return;
  const std::size_t segment_bytes = plan.packets == 1 ? shape.most_bytes : body_bytes + shape.overhead_bytes;
  const std::size_t bytes = plan.packets * segment_bytes;
  const link::Loan* last_loan = plan.last().body.loan;
  const bool frees_loan =
      shape.protection != wire::kSealed && last_loan != nullptr && last_loan->may_be_copied;
  if (bytes < SendBuffer::kLeastSharedBytes && !frees_loan) return;
  // An ACK may follow as one more packet.
  plan.room =
      resources_.send_buffer.take(std::min(bytes + std::min(segment_bytes, kKiB * 2), Burst::kMaxBytes), now);
  plan.copies_loans = plan.room.block != nullptr && shape.protection != wire::kSealed;
}

void Sender::on_laid_out(const BurstPlan& plan, const PacketShape& shape, const Burst& burst) {
  plan.room.block->add_packets(plan.train_count);
  const iovec* first = burst.pieces().data();
  for (SentPacket* train : plan.trains()) {
    train->block = plan.room.block;
    // A burst leaves in order, so its last packet speaks for all. But with a key, clear text passes through.
    train->host_may_hold_it = plan.room.shared && (train->ends_burst || shape.protection == wire::kSealed);
    if (is_copied(train->body, plan)) {
      const std::byte* end = static_cast<const std::byte*>(first->iov_base) + first->iov_len;
      unacknowledged_.use_copy(*train, end - wire::trailer_bytes(shape.protection) - train->body.wire_bytes,
                               burst.segment_bytes());
    }
    first += train->count;
  }
}

// What would crowd the socket that the peer polls goes round its others, in stripes.
std::uint8_t Sender::choose_queue(const BurstPlan& plan) {
  if (position_.direct_kib == wire::kAllDirect) return 0;
  const std::size_t bytes = plan.packets * plan.first().charge_bytes_each();
  if (rails_.in_flight_bytes() + bytes <= std::max<std::size_t>(position_.direct_kib, 2) * kKiB) return 0;
  if (spilled_bytes_ + bytes > kStripeBytes) {
    spilled_bytes_ = 0;
    spill_queue_ = static_cast<std::uint8_t>((spill_queue_ + 1) % UINT8_MAX);
  }
  spilled_bytes_ += static_cast<std::uint32_t>(bytes);
  return spill_queue_ + 1;
}

bool Sender::handle_ack(const wire::Ack& ack, const AckTimes& times) {
  if (serial_distance(unacknowledged_.end(), ack.header.next_expected) > 0) return false;
  handle_advice(ack.header);
  if (unacknowledged_.empty()) return true;

  for (std::size_t index = 0; index < ack.header.receipts; ++index) {
    const wire::Receipt receipt = ack.receipt(index);
    SentPacket* train = unacknowledged_.find(receipt.sequence);
    if (train == nullptr) continue;
    rails_[train->rail].handle_receipt(unacknowledged_.part_of(*train, receipt.sequence, 1), receipt, times);
    if (ack.header.runs == wire::kMaxRuns)
      acknowledge(receipt.sequence, receipt.sequence + 1, times.arrived_at);
  }
  const std::uint32_t horizon = acknowledge_all(ack, times.arrived_at);
  if (unacknowledged_.advance()) stalled_ns_ = 0;
  if (unacknowledged_.empty()) ack_requests_.on_all_acknowledged();
  for (std::size_t index = 0; index < rails_.size(); ++index)
    rails_[index].judge_flight(times.arrived_at, horizon, lost_);
  if (!has_work()) turn_.unlink();
  return true;
}

std::uint32_t Sender::acknowledge_all(const wire::Ack& ack, Nanos now) {
  std::uint32_t end = ack.header.next_expected;
  acknowledge(unacknowledged_.begin(), end, now);
  for (std::size_t index = 0; index < ack.header.runs; ++index) {
    const wire::Run run = ack.run(index);
    end += run.missing + run.arrived;
    acknowledge(end - run.arrived, end, now);
  }
  return ack.header.runs == wire::kMaxRuns ? end : unacknowledged_.end();
}

void Sender::handle_advice(const wire::AckHeader& ack) {
  const auto needless = static_cast<std::int16_t>(ack.needless_repairs - position_.needless_repairs);
  if (needless > 0) {
    position_.needless_repairs = ack.needless_repairs;
    resources_.counters.spurious_repairs += needless;
  }
  position_.credit_bytes = ack.credit_bytes;
  position_.direct_kib = ack.direct_kib;
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    rails_[index].host().controller().on_senders(ack.senders);
    if (needless <= 0) continue;
    rails_[index].loss().note_needless_repair();
    rails_[index].host().controller().on_needless_repairs(static_cast<std::size_t>(needless));
  }
}

void Sender::acknowledge(std::uint32_t sequence, std::uint32_t end, Nanos now) {
  while (serial_distance(sequence, end) > 0) {
    SentPacket* train = unacknowledged_.find(sequence);
    if (train == nullptr) {
      ++sequence;
      continue;
    }
    SentPacket& arrived = unacknowledged_.part_of(*train, sequence, end - sequence);
    sequence += arrived.count;
    rails_[arrived.rail].note_acknowledged(arrived, now);
    unacknowledged_.remove(arrived);
  }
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
    if (!rails_[index].probe_due()) continue;
    probes_due_ = true;
    rails_.handle_silence(rails_[index], now, lost_);
  }
  return stalled_ns_ / kStalledTimeouts < resources_.config.peer_timeout_ns;
}

void Sender::abandon() {
  turn_.unlink();
  unacknowledged_.clear();
  while (link::Loan* loan = queue_.abandon_next_loan()) resources_.finished_loans.push_back(loan);
}

}  // namespace spindrift::transport
