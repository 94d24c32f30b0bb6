#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/nanos.h"

namespace spindrift::transport {

// The network's round trips to one host, across all paths, without the time that it held its ACKs.
class DelayEstimator {
 public:
  explicit DelayEstimator(Nanos initial_rtt_ns)
      : median_ns_(initial_rtt_ns), high_ns_(initial_rtt_ns), base_ns_(initial_rtt_ns) {}

  // `return_delay_ns` of it is known to have been spent waiting on the way back.
  void add(Nanos rtt_ns, Nanos return_delay_ns, Nanos now);

  bool measured() const { return added_ > 0; }
  // With empty queues.
  Nanos base_ns() const { return base_ns_; }
  // Of the recent samples. A median, so that one slow path does not stand for all.
  Nanos median_ns() const { return median_ns_; }
  // What few recent samples exceed.
  Nanos high_ns() const { return high_ns_; }

  [[gnu::noinline]] Nanos median_of_latest_ns(std::size_t count) const;
  // What three in four of the latest packets waited at least on their way there. A queue delays all packets,
  // whereas a late interrupt or a long path delays only some.
  [[gnu::noinline]] Nanos queue_of_latest_ns(std::size_t count) const;

 private:
  static constexpr std::size_t kKept = 16;
  using Samples = std::array<std::int32_t, kKept>;

  Nanos quantile_ns(const Samples& samples, std::size_t count, std::size_t divisor) const;

  Samples rtts_ns_{};
  Samples forward_ns_{};  // the same, less their return delay
  std::size_t added_ = 0;
  std::size_t outliers_ = 0;  // since the median was last taken
  Nanos median_ns_;
  Nanos high_ns_;
  Nanos base_ns_;
  Nanos added_at_ = 0;
};

// How much longer than its least an ACK took on its way to us. The two clocks need not agree.
class ReturnDelay {
 public:
  // `transit_ns` is our clock at its arrival, less the peer's at its departure.
  Nanos measure(std::uint32_t transit_ns, Nanos now);

 private:
  Nanos least_at_ = kNever;
  std::uint32_t least_ns_ = 0;
};

}  // namespace spindrift::transport
