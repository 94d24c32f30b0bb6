#include "transport/congestion_window.h"

namespace spindrift::transport {
namespace {

constexpr double kGain = 0.5;  // feedback comes a round late, so a full correction would oscillate
constexpr double kMaxTargetNs = 2 * kMillisecond;
constexpr double kMinQueueScale = 1.0 / 8;
constexpr double kMaxQueueScale = 2;
constexpr Nanos kOverflowMemoryNs = 2 * kSecond;
constexpr std::size_t kPacketsPerMinWindow = 16;  // one packet every 16 round trips
constexpr std::size_t kBurstsPerWindow = 32;

template <typename Number>
double real(Number number) {
  return static_cast<double>(number);
}

}  // namespace

CongestionWindow::CongestionWindow(const Config& config, std::size_t packet_bytes)
    : config_(config),
      packet_bytes_(packet_bytes),
      window_bytes_(real(config.initial_window_bytes)),
      credit_bytes_(config.initial_window_bytes),
      rivalry_(packet_bytes) {}

// A burst stays on one path, so it must be a small part of the window. On a slow link the window is small,
// and a burst is one packet.
std::size_t CongestionWindow::burst_bytes() const {
  return std::min({static_cast<std::size_t>(window_bytes_) / kBurstsPerWindow, credit_bytes_ / 2,
                   config_.max_burst_bytes});
}

void CongestionWindow::set_credit(std::size_t credit_bytes, std::size_t senders) {
  credit_bytes_ = std::max(credit_bytes, packet_bytes_ / kPacketsPerMinWindow);
  senders_ = std::max<std::size_t>(senders, 1);
}

void CongestionWindow::restart_after_pause(Nanos now) {
  const std::size_t unasked_bytes = config_.initial_window_bytes / senders_;
  credit_bytes_ = std::min(credit_bytes_, std::max(unasked_bytes, packet_bytes_));
  // The last sender of an incast ends with the whole link, which it will not have at the next step.
  if (senders_ > 1)
    window_bytes_ =
        std::min(window_bytes_, std::max(queue_scale_ * real(unasked_bytes), real(packet_bytes_) / 2));
  round_ = {.started_at = now};
}

void CongestionWindow::end_round(Nanos now, DelayEstimator& delay) {
  const bool quiet = !round_.limited && round_.lost_packets == 0 && round_.marked_samples == 0 &&
                     delay.median_ns() - delay.base_ns() < config_.jitter_ns;
  if (!quiet) {
    window_bytes_ = std::clamp(next_window_bytes(now, delay), real(packet_bytes_) / kPacketsPerMinWindow,
                               real(config_.max_window_bytes));
  }
  round_ = {.started_at = now};
}

// Where a buffer overflows, the others in it may be TCPs, so the share grows in step with theirs, and
// further.
void CongestionWindow::widen_share(Nanos now, bool queue_stands) {
  const bool contested = queue_stands && overflowed_at_ != 0 && now - overflowed_at_ < kOverflowMemoryNs;
  const double step = contested ? real(packet_bytes_) / 12 / real(config_.queue_bytes) : 1.0 / 128;
  queue_scale_ = std::min(contested && senders_ == 1 ? kMaxQueueScale : 1.0, queue_scale_ + step);
}

double CongestionWindow::next_window_bytes(Nanos now, DelayEstimator& delay) {
  const double window = window_bytes_;
  const double delivered = real(round_.delivered_bytes);
  const Nanos rtt_ns =
      delay.median_of_latest_ns(std::max<std::size_t>(round_.samples, window < real(packet_bytes_) ? 1 : 3));
  const double queue_ns = real(rtt_ns - delay.base_ns());
  const double least_target_ns = real(config_.jitter_ns) + std::min(real(delay.base_ns()), kMaxTargetNs) / 2;
  if (rivalry_.end_round({.time_of_day = now + config_.time_of_day_offset_ns,
                          .window_bytes = window,
                          .queue_ratio = queue_ns / kMaxTargetNs,
                          .long_base = real(delay.base_ns()) > kMaxTargetNs,
                          .limited = round_.limited,
                          .lost = round_.may_have_overflowed || 2 * round_.marked_samples > round_.samples},
                         senders_)) {
    if (rivalry_.delay_varies()) delay.keep_base(now);
    return rivalry_.window_bytes();
  }

  // Loss of a fifth is overflow, whatever the delay says. Less counts only when a queue stands.
  const bool heavy_loss = round_.lost_packets >= 3 &&
                          std::max(4 * round_.dropped_bytes, round_.lost_bytes) > round_.delivered_bytes;
  const bool some_loss = round_.may_have_overflowed || 8 * round_.lost_bytes > round_.delivered_bytes;
  if (heavy_loss || (some_loss && queue_ns > least_target_ns)) {
    queue_scale_ = std::max(kMinQueueScale, queue_scale_ * (heavy_loss ? 0.7 : 0.85));
    overflowed_at_ = now;
    return heavy_loss ? std::clamp(delivered, window / 8, window * 0.75)
                      : std::max(window - real(round_.lost_bytes), window * 0.75);
  }
  widen_share(now, queue_ns > least_target_ns);

  // Short of loss, all senders together keep what one may send unasked. Below a packet a sender hears so
  // seldom that it would otherwise starve, or swing with the others.
  const double least_bytes = std::min(
      {window, real(packet_bytes_), queue_scale_ * real(config_.initial_window_bytes) / real(senders_)});

  // Marks on a few paths only steer traffic away from them.
  if (2 * round_.marked_samples > round_.samples) {
    return std::max(window * (1 - 0.25 * real(round_.marked_samples) / real(round_.samples)), least_bytes);
  }

  const double bytes_per_ns = std::max(delivered, 1.0) / real(std::max(now - round_.started_at, rtt_ns) + 1);
  const double share_bytes = queue_scale_ * real(config_.queue_bytes) / real(senders_);
  const double target_ns = std::max(least_target_ns, std::min(share_bytes / bytes_per_ns, kMaxTargetNs));
  // The constant evens out senders where the target is a time, at either end of its range.
  double change =
      kGain * bytes_per_ns * (target_ns - queue_ns) + std::min(real(packet_bytes_), share_bytes) / 8;
  if (change > 0 && (!round_.limited || window > real(credit_bytes_) * kBurstsPerWindow / 2)) return window;
  if (queue_ns < least_target_ns / 2 && round_.marked_samples == 0) change = std::max(change, window / 2);
  if (change >= 0) return window + std::min(change, window);
  return std::max({std::min(window, delivered) + change, window / 2,
                   least_bytes});  // an unused part would absorb the cut
}

}  // namespace spindrift::transport
