#include "sim/stacks/tcp_window.h"

#include <algorithm>

#include "sim/chance.h"

namespace spindrift::sim {
namespace {

constexpr double kCubicScale = 0.4;
constexpr double kCubicBeta = 0.7;
constexpr double kDctcpGain = 1.0 / 16;

}  // namespace

void TcpWindow::grow(std::uint32_t acknowledged, Nanos now, Nanos rtt_ns) {
  if (segments_ < threshold_) {
    segments_ = std::min(segments_ + acknowledged, threshold_);
  } else {
    const double per_round = control_ == TcpOptions::Control::kCubic ? cubic_growth(now, rtt_ns) : 1;
    segments_ += per_round * acknowledged / segments_;
    reno_segments_ += 3 * (1 - kCubicBeta) / (1 + kCubicBeta) * acknowledged / segments_;
  }
}

double TcpWindow::cubic_growth(Nanos now, Nanos rtt_ns) {
  if (epoch_at_ == kNever) {
    epoch_at_ = now;
    reno_segments_ = segments_;
    peak_ = std::max(peak_, segments_);
    seconds_to_peak_ = std::cbrt((peak_ - segments_) / kCubicScale);
  }
  const double seconds = real(now + rtt_ns - epoch_at_) / kSecond - seconds_to_peak_;
  const double target = std::max(peak_ + kCubicScale * seconds * seconds * seconds, reno_segments_);
  return std::clamp(target - segments_, 0.0, segments_ / 2);
}

void TcpWindow::shrink_for_loss() {
  // Below the last peak, others have come: leave them room.
  peak_ = segments_ < peak_ ? segments_ * (1 + kCubicBeta) / 2 : segments_;
  epoch_at_ = kNever;
  shrink_to(segments_ * (control_ == TcpOptions::Control::kCubic ? kCubicBeta : 0.5));
}

void TcpWindow::shrink_for_marks() { shrink_to(segments_ * (1 - alpha_ / 2)); }

void TcpWindow::shrink_to(double segments) { segments_ = threshold_ = std::max(segments, 2.0); }

void TcpWindow::note_delivered(std::uint32_t segments, bool marked) {
  delivered_ += segments;
  marked_ += marked ? segments : 0;
}

void TcpWindow::end_round() {
  if (delivered_ > 0) alpha_ += kDctcpGain * (real(marked_) / delivered_ - alpha_);
  delivered_ = marked_ = 0;
}

}  // namespace spindrift::sim
