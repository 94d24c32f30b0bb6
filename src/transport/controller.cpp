#include "transport/controller.h"

#include <cmath>
#include <utility>

namespace spindrift::transport {
namespace {

// The target.
constexpr double kMaxFlowScalingNs = 2 * kMillisecond;  // bounds the queue that a crowd of flows keeps
constexpr double kBaseShare = 1.0 / 8;                  // of the round trip, since long paths vary more

// Following it.
constexpr double kGain = 0.5;  // feedback comes a round late, so a full correction would oscillate
constexpr double kAddedPackets = 1.0 / 8;       // in each round, which evens out flows with equal targets
constexpr double kEmptyQueueShare = 1.0 / 4;    // of the target; below it the link is taken to have room
constexpr double kMostGrowthInQueue = 1.0 / 4;  // of the window, above that
constexpr double kMostOverUse = 1.5;            // times what is in flight, for a while after an overflow
constexpr double kMinWindowPackets = 1.0 / 16;  // one packet every 16 round trips
constexpr double kLongestGapNs = 20 * kMillisecond;  // between them, unless a round trip is longer
constexpr double kBurstNs = 64 * kMicrosecond;       // so that a burst is whole from 8 Gb/s up
constexpr double kRateGain = 0.5;
constexpr double kBurstGrowth = 1.125;

// Loss.
constexpr std::uint32_t kUndoRounds = 4;
constexpr double kFullQueueShare = 0.7;  // of the deepest queue seen; a loss at less is not an overflow
constexpr double kHighLossRate = 0.025;  // a loss is then an overflow at any queue
constexpr double kCrowdLossRate = 0.05;  // of a sparse flow that has never seen the queue empty
constexpr double kLossMemoryPackets = 256;
constexpr double kLossMemoryNs = 500 * kMillisecond;  // for a flow that takes longer to send those
constexpr Nanos kLimitMemoryNs = 2 * kSecond;
constexpr double kLeastQueueShare = 1.0 / 8;  // of the jitter; a loss at less is never an overflow
constexpr double kBackOff = 0.75;
constexpr double kSafeShare = 0.6;              // of the queue at an overflow
constexpr double kSparsePackets = 4;            // in a round
constexpr double kForgottenLimit = 4;           // times the target
constexpr double kCautiousPackets = 0.5;        // in a round; with that back-off, as fast as Reno
constexpr double kCautiousShare = 1.0 / 160;    // of the window: 2.5% loss among windows of one packet
constexpr double kUnaskedGrowth = 1.0625;       // in each pause
constexpr Nanos kCongestionMemoryNs = kSecond;  // a pause after a cut is taken for the gap between incasts

// Draining a queue that has stood for the longest of these three.
constexpr double kDrainIntervalNs = 500 * kMillisecond;
constexpr double kDrainIntervalBaseRtts = 128;
constexpr double kDrainIntervalRtts = 40;
constexpr double kDrainRtts = 4;       // so that others have the time to notice and join in
constexpr double kSuddenFall = 0.7;    // of the queue, in a round: another like us is draining it
constexpr double kJoinShare = 0.5;     // of the interval, after which we join in
constexpr double kUrgentShare = 0.05;  // and after which we drain a queue that is far too long

// Rivals that heed only loss.
constexpr double kRivalExcess = 1.25;  // times the target
constexpr double kRivalShare = 0.5;    // of the queue, which stays when we drain it
constexpr double kPushGain = 3;        // times the window, to see whether that queue is close to overflowing
constexpr double kPushPackets = 4;     // at least
constexpr double kPushRtts = 2;
constexpr double kSettleRtts = 3;      // in which the losses of a push show
constexpr double kRivalBackOff = 0.7;  // CUBIC's
constexpr double kRttsPerBackOff = 4;
constexpr double kRivalPackets = 0.9;  // in a round; more than CUBIC adds, since bursts meet more overflows
constexpr double kRivalDoublingNs = 8 * kSecond;  // for long round trips, where CUBIC outgrows Reno
constexpr double kCatchUp = 1.25;                 // in each round until the first overflow

template <typename Number>
double real(Number number) {
  return static_cast<double>(number);
}

}  // namespace

Controller::Controller(const Config& config, std::size_t packet_bytes)
    : config_(config), packet_bytes_(real(packet_bytes)), unasked_bytes_(real(config.initial_window_bytes)) {
  set_window(real(config.initial_window_bytes), real(config.initial_rtt_ns));
}

void Controller::set_window(double bytes, double rtt_ns) {
  const double least_packets = std::clamp(rtt_ns / kLongestGapNs, kMinWindowPackets, 1.0);
  window_bytes_ = std::clamp(bytes, packet_bytes_ * least_packets, real(config_.max_window_bytes));
  // A shaper lets a few bursts through at any speed, so once we have met a limit the rate is slow to rise.
  const double rate = window_bytes_ / std::max(rtt_ns, 1.0);
  burst_rate_ =
      congested_at_ == kNever ? rate : std::clamp(rate, burst_rate_ / 2, burst_rate_ * kBurstGrowth);
  burst_lags_ = burst_rate_ < rate;
  const double burst_bytes = std::min(burst_rate_ * kBurstNs, window_bytes_ / 2);
  burst_bytes_ = std::min(static_cast<std::size_t>(burst_bytes), config_.max_burst_bytes);
}

// The last sender of an incast ends with the whole link, which it will not have at the next step.
void Controller::on_resume(Nanos now, Nanos pause_ns, Nanos base_ns) {
  if (pause_ns <= 4 * base_ns) return;
  if (drain_ && real(pause_ns) > kDrainRtts * drain_->rtt_ns) {
    // Whether the rivals are still there has to be found out, even by one that sends in short steps.
    if (competes_ && drain_->phase == Drain::Phase::kDraining) {
      drain_->phase_ends_at += pause_ns;
    } else {
      window_bytes_ = std::exchange(drain_, {})->window_bytes;
    }
  }
  if (drain_) return;
  round_.started_at = now;
  if (senders_ == 1 || congested_at_ == kNever || now - pause_ns - congested_at_ > kCongestionMemoryNs)
    return;
  const double start_bytes = unasked_bytes_ / real(senders_);
  unasked_bytes_ = std::min(unasked_bytes_ * kUnaskedGrowth, real(config_.initial_window_bytes));
  set_window(std::min(window_bytes_, std::max(start_bytes, packet_bytes_ / 2)),
             real(base_ns) + last_queue_ns_);
}

void Controller::measure_rate(Nanos now, Nanos base_ns) {
  const double round_ns = real(std::max(now - round_.started_at, base_ns) + 1);
  delivery_rate_ += kRateGain * (real(round_.delivered_bytes) / round_ns - delivery_rate_);
}

bool Controller::skip_round(Nanos now, Nanos base_ns, Nanos median_ns) {
  if (round_.limited || round_.burst_limited || round_.lost_packets > 0 || round_.marked_samples > 0 ||
      drain_ || median_ns - base_ns > config_.jitter_ns / 4) {
    return false;
  }
  measure_rate(now, base_ns);
  round_ = {.started_at = now};
  queue_stood_ns_ = 0;
  competes_ = false;
  return true;
}

void Controller::end_round(Nanos now, const Delays& delays) {
  if (round_.lost_packets > 0 && undo_.rounds_left == 0)
    undo_ = {0, kUndoRounds, usual_window_bytes(), rtt_limit_ns_, loss_rate_, congested_at_, competes_};
  undo_.lost_packets += round_.lost_packets;
  if (undo_.rounds_left > 0) --undo_.rounds_left;
  measure_rate(now, delays.base_ns);
  const Reading reading = read(now, delays);
  if (drain_) {
    continue_drain(now, reading);
  } else {
    const double bytes = competes_ ? compete(now, reading) : follow_delay(reading);
    if (competes_ ? bytes < window_bytes_ : reading.overflowed || bytes < reading.used_bytes)
      congested_at_ = now;
    set_window(bytes, reading.base_ns + reading.queue_ns);
    if (must_drain(now, reading)) begin_drain(now, reading);
  }
  last_queue_ns_ = reading.queue_ns;
  round_ = {.started_at = now};
}

void Controller::on_losses_explained() {
  usual_window_bytes() = std::max(usual_window_bytes(), share_bytes());
  loss_rate_ = rtt_limit_ns_ = 0;
  crowded_until_ = 0;
}

void Controller::on_needless_repairs(std::size_t packets) {
  if (round_.lost_packets > 0 && packets >= round_.lost_packets) {
    packets -= round_.lost_packets;
    round_.lost_packets = round_.lost_bytes = round_.dropped_bytes = 0;
    round_.may_have_overflowed = false;
  }
  if (undo_.rounds_left == 0) return;
  undo_.lost_packets -= std::min(undo_.lost_packets, packets);
  if (undo_.lost_packets > 0) return;
  usual_window_bytes() = std::max(usual_window_bytes(), undo_.window_bytes);
  competes_ &= undo_.competes;
  rtt_limit_ns_ = undo_.rtt_limit_ns;
  loss_rate_ = std::min(loss_rate_, undo_.loss_rate);
  if (!competes_) congested_at_ = undo_.congested_at;
  undo_.rounds_left = 0;
}

double Controller::target_at(double bytes_per_ns, const Reading& reading) const {
  const double flow_scaling_ns =
      std::sqrt(real(config_.queue_bytes) * real(config_.queue_ns) / (real(senders_) * bytes_per_ns));
  return real(config_.jitter_ns) + std::min(flow_scaling_ns, kMaxFlowScalingNs) +
         reading.base_ns * kBaseShare;
}

Controller::Reading Controller::read(Nanos now, const Delays& delays) {
  Reading reading{.queue_ns = real(delays.queue_ns),
                  .base_ns = real(delays.base_ns),
                  .used_bytes = std::min(window_bytes_, std::max(real(round_.peak_bytes), packet_bytes_)),
                  .typical_queue_ns = real(delays.typical_queue_ns),
                  .queue_is_local = delays.queue_is_local};
  reading.full_target_ns = reading.target_ns = target_at(reading.used_bytes / reading.rtt_ns(), reading);
  loss_rate_ /= 1 + real(now - round_.started_at) / kLossMemoryNs;
  judge_losses(reading);
  if (loss_rate_ > kCrowdLossRate && is_sparse() && reading.queue_ns < reading.base_ns)
    crowded_until_ = now + kLimitMemoryNs;
  reading.in_crowd = now < crowded_until_;
  if (reading.overflowed && round_.lost_packets > 0) set_rtt_limit(reading);
  if (reading.overflowed) overflowed_at_ = now;
  reading.overflowed_lately = now - overflowed_at_ <= kLimitMemoryNs;
  if (!reading.overflowed_lately) rtt_limit_ns_ = 0;
  if (rtt_limit_ns_ > 0) apply_rtt_limit(now, reading);
  return reading;
}

// Most loss on a healthy network is overflow, but on a faulty one it is not, and must not slow us down.
void Controller::judge_losses(Reading& reading) {
  // With enough in flight, an overflow also shows on paths that deliver. Else some paths are just dead or
  // slow.
  const bool one_burst = round_.lost_bursts < 2 && real(round_.lost_bytes) > kSparsePackets * packet_bytes_;
  const bool on_all_paths = (is_sparse() && !one_burst) || reading.queue_ns > reading.target_ns / 2;
  const double lost_bytes = real(on_all_paths ? round_.lost_bytes : round_.dropped_bytes);
  const double counted_bytes = round_.may_have_overflowed ? lost_bytes : 0;
  const double bytes = real(round_.delivered_bytes) + lost_bytes;
  loss_rate_ += (counted_bytes - loss_rate_ * bytes) / std::max(bytes, kLossMemoryPackets * packet_bytes_);
  const bool queue_stands = reading.queue_ns > least_queue_ns() + reading.base_ns * kBaseShare;
  queue_has_been_seen_ |= queue_stands;
  if (counted_bytes > 0 && loss_rate_ > kHighLossRate) deepest_queue_ns_ = 0;
  deepest_queue_ns_ = std::max(deepest_queue_ns_, reading.queue_ns);

  reading.collapsed = round_.lost_packets >= 3 &&
                      std::max(4 * real(round_.dropped_bytes), lost_bytes) > real(round_.delivered_bytes);
  // Marks on a few paths only steer traffic away from them.
  reading.overflowed =
      reading.collapsed || 2 * round_.marked_samples > round_.samples ||
      (counted_bytes > 0 && queue_stands && reading.queue_ns >= kFullQueueShare * deepest_queue_ns_);
}

// The queue at which a buffer overflowed is too high a target. In a crowd that the receiver does not know of,
// most have never seen the queue empty, and only the whole round trip is the same for all.
void Controller::set_rtt_limit(const Reading& reading) {
  const bool loses_much = loss_rate_ > kHighLossRate;
  const double least_ns = loses_much ? least_queue_ns() : real(config_.jitter_ns);
  rtt_limit_ns_ = senders_ == 1 && loses_much && is_sparse()
                      ? kSafeShare * reading.rtt_ns()
                      : reading.base_ns + kSafeShare * std::max(reading.queue_ns, least_ns);
}

// The limit creeps up as a TCP's window would, until it no longer matters.
void Controller::apply_rtt_limit(Nanos now, Reading& reading) {
  const double round_trips =
      std::min(real(now - round_.started_at) / reading.rtt_ns(), 1 / kMinWindowPackets);
  const double room_ns = rtt_limit_ns_ - reading.base_ns;
  rtt_limit_ns_ += cautious_share(reading) * round_trips *
                   (room_ns < 0 ? rtt_limit_ns_ : std::max(room_ns, least_queue_ns()));
  const double safe_queue_ns = rtt_limit_ns_ - reading.base_ns;
  reading.queue_has_drained = queue_has_been_seen_ && reading.queue_ns < safe_queue_ns / 2;
  if (safe_queue_ns > kForgottenLimit * reading.target_ns) rtt_limit_ns_ = 0;
  reading.target_ns = std::min(reading.target_ns, safe_queue_ns);
}

bool Controller::is_sparse() const { return real(round_.delivered_bytes) <= kSparsePackets * packet_bytes_; }

double Controller::least_queue_ns() const { return real(config_.jitter_ns) * kLeastQueueShare; }

double Controller::follow_delay(const Reading& reading) {
  if (reading.overflowed) return back_off(reading);
  const double window = window_bytes_;
  double change = kGain * reading.used_bytes * (reading.target_ns - reading.queue_ns) / reading.rtt_ns() +
                  kAddedPackets * std::min(packet_bytes_, share_bytes());
  if (change >= 0) {
    if (!round_.limited) return window;
    // One that began behind a full buffer takes its queue for part of the path, and has only the loss to go
    // by.
    if (senders_ == 1 && loss_rate_ > kHighLossRate && !reading.queue_has_drained)
      return window + std::min(change, window * cautious_share(reading));
    if (reading.queue_ns < reading.target_ns * kEmptyQueueShare &&
        reading.typical_queue_ns < reading.target_ns && round_.marked_samples == 0) {
      const double bytes = window + std::clamp(change, congested_at_ == kNever ? window : window / 2, window);
      // What is not in use may leave all at once, into a buffer that has just overflowed.
      return reading.overflowed_lately ? std::clamp(kMostOverUse * reading.used_bytes, window, bytes) : bytes;
    }
    return window + std::min(change, std::max(window * kMostGrowthInQueue, packet_bytes_ * kAddedPackets));
  }
  if (reading.queue_is_local) return window;
  return std::max(
      {reading.used_bytes + change, window / 2, least_bytes()});  // an unused part would absorb it
}

double Controller::back_off(const Reading& reading) {
  const double used = std::max(reading.used_bytes, window_bytes_ / 2);
  const double delivered = real(round_.delivered_bytes);
  const double marked_share = real(round_.marked_samples) / real(std::max<std::size_t>(round_.samples, 1));
  const double bytes =
      reading.collapsed ? std::clamp(delivered * delivered / (delivered + real(round_.lost_bytes)), used / 16,
                                     used * kBackOff)
      : round_.lost_packets > 0 ? used * kBackOff
                                : std::max(used * (1 - marked_share * (1 - kBackOff)), least_bytes());
  unasked_bytes_ = std::min(bytes * real(senders_), real(config_.initial_window_bytes));
  return bytes;
}

double Controller::share_bytes() const { return real(config_.initial_window_bytes) / real(senders_); }

// Short of loss. Below a packet a sender hears so seldom that it would starve, or swing with the others.
double Controller::least_bytes() const {
  return std::min({window_bytes_, rtt_limit_ns_ > 0 ? packet_bytes_ / 2 : packet_bytes_, share_bytes()});
}

// Of the window, for each round trip. In a crowd, large windows must grow by less, or they would stay large.
double Controller::cautious_share(const Reading& reading) const {
  const double packets = window_bytes_ / packet_bytes_;
  return std::min(kCautiousPackets / packets, kCautiousShare / (reading.in_crowd ? std::sqrt(packets) : 1));
}

double Controller::compete(Nanos now, const Reading& reading) {
  const double window = window_bytes_;
  competes_ = !reading.in_crowd;
  if (reading.overflowed && real(now - congested_at_) > kRttsPerBackOff * reading.rtt_ns()) {
    catching_up_ = false;
    return window * kRivalBackOff;
  }
  if (!round_.limited || reading.overflowed) return window;
  if (catching_up_) return window * kCatchUp;
  return window + std::max(kRivalPackets * std::min(packet_bytes_, window / 4),
                           window * (reading.base_ns + reading.queue_ns) / kRivalDoublingNs);
}

// A sender that began behind a queue takes it for part of the path, until all let it drain together. And a
// queue that will not drain is kept by rivals.
bool Controller::must_drain(Nanos now, const Reading& reading) {
  if (!competes_ && is_empty(reading)) queue_stood_ns_ = 0;
  if (!competes_ && (!round_.limited || reading.queue_is_local || reading.in_crowd)) return false;
  queue_stood_ns_ += real(now - round_.started_at);
  const double share = queue_stood_ns_ / std::max({kDrainIntervalNs, kDrainIntervalBaseRtts * reading.base_ns,
                                                   kDrainIntervalRtts * reading.rtt_ns()});
  if (!competes_ && std::min(reading.queue_ns, last_queue_ns_) > kRivalExcess * reading.full_target_ns)
    return share >= kUrgentShare;
  const bool others_drain = reading.queue_ns < kSuddenFall * last_queue_ns_ &&
                            real(now - overflowed_at_) > kRttsPerBackOff * reading.rtt_ns();
  return share >= (others_drain ? kJoinShare : 1);
}

bool Controller::is_empty(const Reading& reading) const {
  return reading.queue_ns < std::min(reading.full_target_ns, deepest_queue_ns_) * kEmptyQueueShare;
}

// What is left of the window fills half of our share of the empty path.
void Controller::begin_drain(Nanos now, const Reading& reading) {
  const double queue_ns = std::min(reading.queue_ns, last_queue_ns_);  // one round may be a host's hiccup
  const double rtt_ns = reading.base_ns + queue_ns + 1;
  drain_ = {.rtt_ns = rtt_ns,
            .phase_ends_at = now + static_cast<Nanos>(kDrainRtts * rtt_ns),
            .window_bytes = window_bytes_,
            .first_queue_ns = queue_ns,
            .least_queue_ns = queue_ns};
  queue_stood_ns_ = 0;
  window_bytes_ =
      std::max(window_bytes_ * reading.base_ns / rtt_ns / 2, std::min(window_bytes_, packet_bytes_));
}

// Senders like us keep a queue at the target, with room above it. Rivals keep it far above the target, or
// close to overflowing.
void Controller::continue_drain(Nanos now, const Reading& reading) {
  using Phase = Drain::Phase;
  Drain& drain = *drain_;
  const auto enter = [&](Phase phase, double rtts, double window_bytes) {
    drain.phase = phase;
    drain.phase_ends_at = now + static_cast<Nanos>(rtts * drain.rtt_ns);
    window_bytes_ = window_bytes;
  };
  if (drain.phase == Phase::kDraining) {
    drain.least_queue_ns = std::min(drain.least_queue_ns, reading.queue_ns);
    if (competes_ && is_empty(reading)) {
      competes_ = false;
      drain.window_bytes = window_bytes_;
    }
  }
  const bool others_keep_it =
      !competes_ &&
      drain.least_queue_ns > std::max(kRivalShare * drain.first_queue_ns, real(config_.jitter_ns));
  if (others_keep_it && drain.phase != Phase::kDraining && (reading.overflowed || round_.lost_packets > 1))
    begin_competing(now);
  if (now < drain.phase_ends_at) return;
  if (drain.phase == Phase::kSettling) return drain_.reset();
  if (drain.phase == Phase::kDraining && others_keep_it) {
    if (drain.least_queue_ns > kRivalExcess * reading.full_target_ns) {
      begin_competing(now);
    } else if (senders_ == 1) {
      return enter(
          Phase::kPushing, kPushRtts,
          std::max(kPushGain * drain.window_bytes, drain.window_bytes + kPushPackets * packet_bytes_));
    }
  }
  enter(Phase::kSettling, kSettleRtts, drain.window_bytes);
}

void Controller::begin_competing(Nanos now) {
  competes_ = catching_up_ = true;
  congested_at_ = now;
}

}  // namespace spindrift::transport
