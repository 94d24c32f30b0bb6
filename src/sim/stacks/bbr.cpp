#include "sim/stacks/bbr.h"

#include <algorithm>
#include <utility>

#include "sim/chance.h"

namespace spindrift::sim {
namespace {

constexpr double kStartupGain = 2.885;  // 2 / ln 2
constexpr std::array<double, 8> kProbeGains{1.25, 0.75, 1, 1, 1, 1, 1, 1};
constexpr double kFirstSegments = 10;
constexpr double kLeastSegments = 4;
constexpr int kFlatRoundsWhenFull = 3;

}  // namespace

Bbr::Bbr(Nanos rtt_ns, std::uint32_t most_burst_segments, std::uint32_t first_phase)
    : most_burst_segments_(most_burst_segments),
      min_rtt_ns_(kNever),
      segments_(kFirstSegments),
      first_rate_(kFirstSegments / real(std::max<Nanos>(rtt_ns, 1))),
      phase_(first_phase % kProbeGains.size()) {}

double Bbr::bandwidth() const { return std::ranges::max(best_rates_); }

double Bbr::pacing_rate() const {
  if (mode_ == Mode::kStartup) return kStartupGain * std::max(bandwidth(), first_rate_);
  return bandwidth() * (mode_ == Mode::kDrain ? 1 / kStartupGain : kProbeGains[phase_]);
}

std::uint32_t Bbr::burst_segments() const {
  return static_cast<std::uint32_t>(
      std::clamp(pacing_rate() * kMillisecond, 2.0, real(most_burst_segments_)));
}

Bbr::Stamp Bbr::stamp(Nanos now, std::uint32_t in_flight) {
  if (in_flight == 0) delivered_at_ = now;
  return {delivered_, delivered_ < app_limited_until_, delivered_at_};
}

void Bbr::note_ack(const Stamp& stamp, std::uint32_t delivered, std::uint32_t in_flight, Nanos rtt_ns,
                   Nanos now) {
  if (delivered == 0) return;
  delivered_ += delivered;
  delivered_at_ = now;
  min_rtt_ns_ = std::clamp<Nanos>(rtt_ns, 1, min_rtt_ns_);

  const double rate = (delivered_ - stamp.delivered) / real(std::max<Nanos>(now - stamp.delivered_at, 1));
  const bool counts = !stamp.app_limited || rate >= bandwidth();
  if (stamp.delivered >= round_ends_at_) begin_round(!counts);
  double& best = best_rates_[rounds_ % best_rates_.size()];
  if (counts) best = std::max(best, rate);

  if (mode_ == Mode::kDrain && in_flight <= pipe_segments() + 3 * burst_segments()) mode_ = Mode::kProbe;
  if (mode_ == Mode::kProbe && now - phase_began_at_ > min_rtt_ns_) {
    phase_ = (phase_ + 1) % kProbeGains.size();
    phase_began_at_ = now;
  }

  // Three bursts keep both hosts' offloads busy.
  const double target = std::max(
      (mode_ == Mode::kProbe ? 2 : kStartupGain) * pipe_segments() + 3 * burst_segments(), kLeastSegments);
  if (segments_before_loss_ > 0) {
    segments_ = std::max(segments_, real(in_flight + delivered));
  } else if (mode_ != Mode::kStartup || segments_ < target) {
    segments_ = std::max(std::min(segments_ + delivered, target), kLeastSegments);
  }
}

// Rounds in which the application set the pace do not age what was learnt before.
void Bbr::begin_round(bool app_limited) {
  round_ends_at_ = delivered_;
  segments_ = std::max(segments_, std::exchange(segments_before_loss_, 0));
  if (app_limited) return;
  if (bandwidth() >= 1.25 * rate_to_beat_) {
    rate_to_beat_ = bandwidth();
    flat_rounds_ = 0;
  } else if (++flat_rounds_ == kFlatRoundsWhenFull && mode_ == Mode::kStartup) {
    mode_ = Mode::kDrain;
  }
  best_rates_[++rounds_ % best_rates_.size()] = 0;
}

void Bbr::conserve(std::uint32_t in_flight) {
  segments_before_loss_ = std::max(segments_before_loss_, segments_);
  segments_ = in_flight + 1;
  round_ends_at_ = delivered_;
}

}  // namespace spindrift::sim
