#pragma once

#include <array>
#include <cstddef>

#include "base/nanos.h"

namespace spindrift::transport {

// The network's round trips to one peer, across all paths, without the time that the peer held its ACKs.
class DelayEstimator {
 public:
  explicit DelayEstimator(Nanos initial_rtt_ns)
      : median_ns_(initial_rtt_ns), high_ns_(initial_rtt_ns), base_ns_(initial_rtt_ns) {}

  void add(Nanos rtt_ns, Nanos now);

  // With empty queues.
  Nanos base_ns() const { return base_ns_; }
  // Of the recent samples. A median, so that one slow path does not read as congestion.
  Nanos median_ns() const { return median_ns_; }
  // What few recent samples exceed.
  Nanos high_ns() const { return high_ns_; }

  [[gnu::noinline]] Nanos median_of_latest_ns(std::size_t count) const;

  // A queue is known to stand, so the least of the recent round trips is no new base.
  void keep_base(Nanos now) { base_renewed_at_ = now; }

 private:
  static constexpr std::size_t kKept = 16;

  void track_base(Nanos rtt_ns, Nanos now);

  std::array<Nanos, kKept> samples_{};
  std::size_t added_ = 0;
  std::size_t outliers_ = 0;  // since the median was last taken
  Nanos median_ns_;
  Nanos high_ns_;
  Nanos base_ns_;
  Nanos next_base_ns_ = kNever;  // the least since `base_renewed_at_`
  Nanos base_renewed_at_ = 0;
};

}  // namespace spindrift::transport
