#pragma once

#include <cstdint>

#include "sim/scenario.h"

namespace spindrift::sim {

// TCP's congestion window, in segments: CUBIC (RFC 9438) or DCTCP (RFC 8257).
class TcpWindow {
 public:
  explicit TcpWindow(TcpOptions::Control control) : control_(control) {}

  double segments() const { return segments_; }

  void grow(std::uint32_t acknowledged, Nanos now, Nanos rtt_ns);
  // These two, once for a window of data.
  void shrink_for_loss();
  void shrink_for_marks();
  void collapse() { segments_ = 1; }

  void note_delivered(std::uint32_t segments, bool marked);
  void end_round();

 private:
  static constexpr double kInitialSegments = 10;

  void shrink_to(double segments);
  double cubic_growth(Nanos now, Nanos rtt_ns);

  TcpOptions::Control control_;
  double segments_ = kInitialSegments;
  double threshold_ = 1e18;

  // CUBIC's.
  double peak_ = 0;
  double reno_segments_ = 0;
  double seconds_to_peak_ = 0;
  Nanos epoch_at_ = kNever;

  // DCTCP's.
  double alpha_ = 1;
  std::uint32_t delivered_ = 0;
  std::uint32_t marked_ = 0;
};

}  // namespace spindrift::sim
