#pragma once

#include <limits>

#include "sim/fabric/packet.h"
#include "sim/stacks/stream.h"

namespace spindrift::sim {

// How fast a queue pair may send. This one never slows down. Rates are in bytes per nanosecond.
class RateControl {
 public:
  explicit RateControl(double line_rate) : line_rate_(line_rate), rate_(line_rate) {}
  virtual ~RateControl() = default;

  double rate() const { return rate_; }
  double window_bytes() const { return window_bytes_; }

  virtual void note_sent(Nanos /*now*/, std::uint32_t /*bytes*/) {}
  virtual void note_congestion(Nanos /*now*/) {}
  virtual void note_telemetry(const Telemetry& /*path*/, Sequence /*acknowledged*/, Sequence /*next*/) {}

 protected:
  double least_rate() const { return line_rate_ / 1000; }

  double line_rate_;
  double rate_;
  double window_bytes_ = std::numeric_limits<double>::infinity();
};

// The reaction point of Zhu et al., "Congestion Control for Large-Scale RDMA Deployments" (SIGCOMM 2015).
class Dcqcn final : public RateControl {
 public:
  static constexpr Nanos kNotificationGapNs = 50 * kMicrosecond;

  // With a round trip, what is in flight is also limited to the rate times that.
  Dcqcn(double line_rate, std::optional<Nanos> window_rtt_ns);

  // As a connection that has met congestion before and been calm since, whose first cuts are gentle.
  void warm_up() { alpha_ = 0; }

  void note_sent(Nanos now, std::uint32_t bytes) override;
  void note_congestion(Nanos now) override;

 private:
  void run_timer(Nanos now);
  void increase();
  void set_rate(double rate);

  std::optional<Nanos> window_rtt_ns_;
  double target_rate_;
  double alpha_ = 1;
  Nanos timer_at_ = kNever;
  std::uint64_t counted_bytes_ = 0;
  int timer_stage_ = 0;
  int byte_stage_ = 0;
};

// Algorithm 1 of Li et al., "HPCC: High Precision Congestion Control" (SIGCOMM 2019), with maxStage 0.
class Hpcc final : public RateControl {
 public:
  Hpcc(double line_rate, Nanos base_rtt_ns);

  void note_telemetry(const Telemetry& path, Sequence acknowledged, Sequence next) override;

 private:
  void measure(const Telemetry& path);

  double base_rtt_ns_;
  double reference_window_bytes_;
  double utilisation_ = 1;
  Sequence next_update_ = 0;
  Telemetry last_{};
};

}  // namespace spindrift::sim
