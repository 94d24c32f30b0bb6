#include "sim/stacks/rate_control.h"

#include <algorithm>

#include "sim/chance.h"

namespace spindrift::sim {
namespace {

constexpr double kDcqcnGain = 1.0 / 256;
constexpr Nanos kDcqcnTimerNs = 55 * kMicrosecond;
constexpr std::uint64_t kDcqcnByteCounter = 10'000'000;
constexpr int kFastRecoverySteps = 5;
constexpr double kAdditiveStep = 1e-3;  // of the line rate: the paper's 40 Mb/s at 40 Gb/s
constexpr double kHyperStep = 10 * kAdditiveStep;

constexpr double kTargetUtilisation = 0.95;
constexpr double kExpectedFlows = 100;  // on one link; their additive steps together fill the headroom

}  // namespace

Dcqcn::Dcqcn(double line_rate, std::optional<Nanos> window_rtt_ns)
    : RateControl(line_rate), window_rtt_ns_(window_rtt_ns), target_rate_(line_rate) {
  set_rate(line_rate);
}

void Dcqcn::note_sent(Nanos now, std::uint32_t bytes) {
  run_timer(now);
  counted_bytes_ += bytes;
  if (counted_bytes_ < kDcqcnByteCounter) return;
  counted_bytes_ = 0;
  ++byte_stage_;
  increase();
}

void Dcqcn::note_congestion(Nanos now) {
  run_timer(now);
  target_rate_ = rate_;
  set_rate(rate_ * (1 - alpha_ / 2));
  alpha_ += kDcqcnGain * (1 - alpha_);
  timer_at_ = now + kDcqcnTimerNs;
  counted_bytes_ = 0;
  timer_stage_ = byte_stage_ = 0;
}

// Catches up with the periods that passed without a notification.
void Dcqcn::run_timer(Nanos now) {
  for (; timer_at_ <= now; timer_at_ += kDcqcnTimerNs) {
    alpha_ *= 1 - kDcqcnGain;
    ++timer_stage_;
    increase();
    if (alpha_ < 1e-6) timer_at_ = now;  // long recovered: more periods would change nothing
  }
}

void Dcqcn::increase() {
  const int both_stages = std::min(timer_stage_, byte_stage_);
  if (both_stages > kFastRecoverySteps) {
    target_rate_ += line_rate_ * kHyperStep * (both_stages - kFastRecoverySteps);
  } else if (std::max(timer_stage_, byte_stage_) > kFastRecoverySteps) {
    target_rate_ += line_rate_ * kAdditiveStep;
  }
  target_rate_ = std::min(target_rate_, line_rate_);
  set_rate((rate_ + target_rate_) / 2);
}

void Dcqcn::set_rate(double rate) {
  rate_ = std::max(rate, least_rate());
  if (window_rtt_ns_) window_bytes_ = rate_ * real(*window_rtt_ns_);
}

Hpcc::Hpcc(double line_rate, Nanos base_rtt_ns)
    : RateControl(line_rate),
      base_rtt_ns_(real(base_rtt_ns)),
      reference_window_bytes_(line_rate * base_rtt_ns_) {
  window_bytes_ = reference_window_bytes_;
}

void Hpcc::note_telemetry(const Telemetry& path, Sequence acknowledged, Sequence next) {
  if (last_.count == path.count) {
    measure(path);
    const double full_bytes = line_rate_ * base_rtt_ns_;
    const double step_bytes = full_bytes * (1 - kTargetUtilisation) / kExpectedFlows;
    window_bytes_ = std::clamp(reference_window_bytes_ * kTargetUtilisation / utilisation_ + step_bytes,
                               least_rate() * base_rtt_ns_, full_bytes);
    rate_ = window_bytes_ / base_rtt_ns_;
  }
  // The reference moves once a round trip, so that one queue is not answered many times.
  if (acknowledged > next_update_) {
    reference_window_bytes_ = window_bytes_;
    next_update_ = next;
  }
  last_ = path;
}

void Hpcc::measure(const Telemetry& path) {
  double most = 0;
  double span_ns = 0;
  for (std::size_t index = 0; index < path.count; ++index) {
    const Telemetry::Hop& hop = path.hops[index];
    const Telemetry::Hop& before = last_.hops[index];
    if (hop.at <= before.at || hop.sent_bytes < before.sent_bytes) continue;  // the route changed
    const double sent_rate = real(hop.sent_bytes - before.sent_bytes) / real(hop.at - before.at);
    const double load =
        (std::min(hop.queued_bytes, before.queued_bytes) / base_rtt_ns_ + sent_rate) / hop.bytes_per_ns;
    if (load <= most) continue;
    most = load;
    span_ns = std::min(real(hop.at - before.at), base_rtt_ns_);
  }
  utilisation_ += (most - utilisation_) * span_ns / base_rtt_ns_;
}

}  // namespace spindrift::sim
