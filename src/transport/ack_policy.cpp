#include "transport/ack_policy.h"

#include <algorithm>
#include <utility>

namespace spindrift::transport {
namespace {

constexpr std::size_t kAcksPerWindow = 4;
constexpr std::size_t kReceiptsPerAck = wire::kMaxReceipts / 2;
// A probe's sender has heard nothing, which may be the fault of the path that our ACKs take. If its packet
// had come before, it probably is.
constexpr std::uint8_t kCopiesForProbe = 2;
constexpr std::uint8_t kCopiesForNeedlessProbe = 3;

}  // namespace

bool AckRequests::asks(const Sent& burst) {
  unasked_bytes_ += burst.bytes;
  lender_waits_ |= burst.has_loans;
  // A peer whose credit is the limit is busy, and would spend its time on ACKs that each free little.
  const bool stalls =
      burst.fills_window || (burst.fills_credit && (burst.empties_queue || !burst.answer_is_due));
  const bool needs_room =
      stalls || (burst.crowds_window && kAcksPerWindow * unasked_bytes_ >= burst.limit_bytes);
  if (!burst.repairs && !needs_room && !(lender_waits_ && burst.empties_queue)) return false;
  *this = {};
  return true;
}

void AckPolicy::on_data(const wire::Header& header, ArrivalTracker::Arrival arrival, bool has_gaps,
                        std::size_t receipts, Nanos arrived_at, Nanos now) {
  using Arrival = ArrivalTracker::Arrival;
  const bool duplicate = arrival == Arrival::kDuplicate;
  if (header.has(wire::kProbe)) [[unlikely]] {
    // While an ACK was owed, the fault was ours and not a path's.
    copies_ = owed() && receipts > 1 && (duplicate || !has_gaps) ? 0
              : duplicate && header.attempt > 1                  ? kCopiesForNeedlessProbe
                                                                 : kCopiesForProbe;
    copies_sent_ = 0;
  }
  const bool ends_message = !duplicate && header.has(wire::kEndOfBurst) && !header.has(wire::kBacklog);
  // A gap within one path is a loss, which the sender should hear of now. Between paths, gaps are usual.
  const bool shows_loss =
      header.path == std::exchange(last_path_, header.path) && arrival == Arrival::kOpensGap;
  awaited_ |= header.has(wire::kAckNow) && !duplicate;
  // A lender waits, but one that we answer at once can learn it from the answer.
  const bool ends_loan = ends_message && header.has(wire::kAckNow) && header.attempt == 0;
  if (ends_loan && std::exchange(loan_ended_at_, now) != 0) replies_ = false;
  const bool urgent = (header.has(wire::kAckNow) && !(ends_loan && replies_)) || duplicate || shows_loss ||
                      receipts >= kReceiptsPerAck;
  // The sender asks when it needs room, and while all comes in order it needs nothing else.
  const Nanos usual_ns = !header.has(wire::kBacklog) ? config_.ack_delay_ns
                         : has_gaps                  ? config_.stream_ack_delay_ns
                                                     : config_.in_order_ack_delay_ns;
  const Nanos patience_ns = header.has(wire::kAckNow) ? 0 : header.patience * wire::kPatienceUnitNs;
  due_at_ = std::min(due_at_, urgent ? now : std::max(now, arrived_at + patience_ns) + usual_ns);
}

void AckPolicy::on_data_sent(Nanos now) {
  missed_ride_ = owed() || copies_ > 0;
  if (loan_ended_at_ != 0) replies_ = now - std::exchange(loan_ended_at_, 0) <= config_.ack_delay_ns;
}

bool AckPolicy::on_ack_sent() {
  missed_ride_ = awaited_ = false;
  if (copies_ > 0) --copies_;
  copies_sent_ = copies_ > 0 ? copies_sent_ + 1 : 0;
  if (copies_ == 0) due_at_ = kNever;
  return copies_ == 0;
}

}  // namespace spindrift::transport
