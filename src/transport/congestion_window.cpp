#include "transport/congestion_window.h"

namespace spindrift::transport {
namespace {

constexpr double kGain = 0.5;  // feedback comes a round late, so a full correction would oscillate
constexpr double kMaxTargetNs = 2 * kMillisecond;
constexpr double kMinQueueScale = 1.0 / 8;
constexpr std::size_t kPacketsPerMinWindow = 16;  // one packet every 16 round trips
constexpr Nanos kBurstNs = 50 * kMicrosecond;

template <typename Number>
double real(Number number) {
  return static_cast<double>(number);
}

}  // namespace

CongestionWindow::CongestionWindow(const Config& config, std::size_t packet_bytes)
    : config_(config),
      packet_bytes_(packet_bytes),
      window_bytes_(real(config.initial_window_bytes)),
      credit_bytes_(config.initial_window_bytes) {}

// A burst stays on one path, so it must be a short stretch of time on a slow link, and a part of the window.
std::size_t CongestionWindow::burst_bytes(const DelayEstimator& delay) const {
  const std::size_t limit = limit_bytes();
  const std::size_t at_rate = limit * kBurstNs / std::max<Nanos>(delay.median_ns(), 1);
  return std::min({at_rate, limit / 2, config_.max_burst_bytes});
}

void CongestionWindow::set_credit(std::size_t credit_bytes, std::size_t senders) {
  credit_bytes_ = std::max(credit_bytes, packet_bytes_ / kPacketsPerMinWindow);
  senders_ = std::max<std::size_t>(senders, 1);
}

void CongestionWindow::restart_after_pause(Nanos now) {
  credit_bytes_ = std::min(credit_bytes_, std::max(packet_bytes_, config_.initial_window_bytes / senders_));
  round_ = {.started_at = now - 1};
}

void CongestionWindow::end_round(Nanos now, const DelayEstimator& delay) {
  const bool quiet = !round_.limited && round_.lost_packets == 0 && round_.marked_samples == 0 &&
                     delay.median_ns() - delay.base_ns() < config_.jitter_ns;
  if (!quiet) {
    window_bytes_ = std::clamp(next_window_bytes(now, delay), real(packet_bytes_) / kPacketsPerMinWindow,
                               real(config_.max_window_bytes));
  }
  round_ = {.started_at = now};
}

double CongestionWindow::next_window_bytes(Nanos now, const DelayEstimator& delay) {
  const double window = window_bytes_;
  const double delivered = real(round_.delivered_bytes);
  const Nanos rtt_ns = delay.median_of_latest_ns(std::max<std::size_t>(round_.samples, 3));
  const double queue_ns = real(rtt_ns - delay.base_ns());
  const double least_target_ns = real(config_.jitter_ns + delay.base_ns() / 2);

  // Loss of a fifth is overflow, whatever the delay says. Less counts only when a queue stands.
  const bool heavy_loss = round_.lost_packets >= 3 && 4 * round_.lost_bytes > round_.delivered_bytes;
  if (heavy_loss || (round_.lost_packets > 0 && queue_ns > least_target_ns)) {
    queue_scale_ = std::max(kMinQueueScale, queue_scale_ * (heavy_loss ? 0.7 : 0.9));
    return heavy_loss ? std::clamp(delivered, window / 4, window)
                      : std::max(window - real(round_.lost_bytes), window * 0.75);
  }
  queue_scale_ = std::min(1.0, queue_scale_ + 1.0 / 128);

  // Marks on a few paths only steer traffic away from them.
  if (2 * round_.marked_samples > round_.samples) {
    return window * (1 - 0.25 * real(round_.marked_samples) / real(round_.samples));
  }

  const double bytes_per_ns = std::max(delivered, 1.0) / real(std::max(now - round_.started_at, rtt_ns) + 1);
  const double share_bytes = queue_scale_ * real(config_.queue_bytes) / real(senders_);
  const double target_ns = std::max(least_target_ns, std::min(share_bytes / bytes_per_ns, kMaxTargetNs));
  // The constant evens out senders where the target is a time, at either end of its range.
  double change =
      kGain * bytes_per_ns * (target_ns - queue_ns) + std::min(real(packet_bytes_), share_bytes) / 8;
  if (change > 0 && (!round_.limited || window > 2 * real(credit_bytes_))) return window;
  if (queue_ns < least_target_ns / 2 && round_.marked_samples == 0) change = std::max(change, window / 2);
  return window + std::clamp(change, -window / 2, window);
}

}  // namespace spindrift::transport
