#include "transport/delay_estimator.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/serial.h"

namespace spindrift::transport {
namespace {

// A sample that sat out an outage in some queue says nothing of the path.
constexpr Nanos kLongestRttNs = 2 * kSecond;
// A route can get longer. But the least round trip is forgotten only after a pause, or a queue that stands
// would become part of it.
constexpr Nanos kBaseMemoryNs = 10 * kSecond;
constexpr Nanos kDriftDivisor = 2000;  // NTP slews a clock by at most 500 parts in a million

}  // namespace

void DelayEstimator::add(Nanos rtt_ns, Nanos return_delay_ns, Nanos now) {
  if (rtt_ns > kLongestRttNs) return;
  const bool paused = now - std::exchange(added_at_, now) > kBaseMemoryNs;
  base_ns_ = added_ == 0 || paused ? rtt_ns : std::min(base_ns_, rtt_ns);
  forward_ns_[added_ % kKept] = static_cast<std::int32_t>(std::max<Nanos>(rtt_ns - return_delay_ns, 0));
  rtts_ns_[added_++ % kKept] = static_cast<std::int32_t>(rtt_ns);
  high_ns_ = std::max(high_ns_, rtt_ns);

  // Sorting is too dear to do for every packet of a ping-pong, and samples near the median hardly move it.
  outliers_ += std::abs(rtt_ns - median_ns_) > median_ns_ / 4 ? 1 : 0;
  if (added_ > kKept && added_ % kKept != 0 && outliers_ < 4) return;
  outliers_ = 0;
  median_ns_ = median_of_latest_ns(kKept);
  high_ns_ = std::ranges::max(rtts_ns_);
}

Nanos DelayEstimator::median_of_latest_ns(std::size_t count) const {
  return measured() ? quantile_ns(rtts_ns_, count, 2) : median_ns_;
}

Nanos DelayEstimator::queue_of_latest_ns(std::size_t count) const {
  return measured() ? std::max<Nanos>(quantile_ns(forward_ns_, count, 4) - base_ns_, 0) : 0;
}

Nanos DelayEstimator::quantile_ns(const Samples& samples, std::size_t count, std::size_t divisor) const {
  count = std::clamp<std::size_t>(count, 1, std::min(added_, kKept));
  Samples latest{};
  for (std::size_t age = 0; age < count; ++age) latest[age] = samples[(added_ - 1 - age) % kKept];
  std::int32_t* chosen = latest.data() + (count - 1) / divisor;
  std::nth_element(latest.data(), chosen, latest.data() + count);
  return *chosen;
}

Nanos ReturnDelay::measure(std::uint32_t transit_ns, Nanos now) {
  if (least_at_ != kNever) {
    const Nanos delay_ns = serial_distance(least_ns_, transit_ns) - (now - least_at_) / kDriftDivisor;
    if (delay_ns > 0) return delay_ns;
  }
  least_ns_ = transit_ns;
  least_at_ = now;
  return 0;
}

}  // namespace spindrift::transport
