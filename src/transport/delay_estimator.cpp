#include "transport/delay_estimator.h"

#include <algorithm>
#include <cstdlib>

namespace spindrift::transport {

void DelayEstimator::add(Nanos rtt_ns, Nanos now) {
  track_base(rtt_ns, now);
  samples_[added_++ % kKept] = rtt_ns;
  high_ns_ = std::max(high_ns_, rtt_ns);

  // Sorting is too dear to do for every packet of a ping-pong, and samples near the median hardly move it.
  outliers_ += std::abs(rtt_ns - median_ns_) > median_ns_ / 4 ? 1 : 0;
  if (added_ > kKept && added_ % kKept != 0 && outliers_ < 4) return;
  outliers_ = 0;
  const std::size_t count = std::min(added_, kKept);
  median_ns_ = median_of_latest_ns(count);
  high_ns_ = *std::max_element(samples_.begin(), samples_.begin() + static_cast<std::ptrdiff_t>(count));
}

Nanos DelayEstimator::median_of_latest_ns(std::size_t count) const {
  count = std::min({count, added_, kKept});
  if (count == 0) return median_ns_;
  std::array<Nanos, kKept> latest{};
  for (std::size_t age = 0; age < count; ++age) latest[age] = samples_[(added_ - 1 - age) % kKept];
  Nanos* middle = latest.data() + (count - 1) / 2;
  std::nth_element(latest.data(), middle, latest.data() + count);
  return *middle;
}

// A route can get longer, so the least round trip is forgotten after one or two periods.
void DelayEstimator::track_base(Nanos rtt_ns, Nanos now) {
  constexpr Nanos kPeriodNs = 10 * kSecond;
  next_base_ns_ = std::min(next_base_ns_, rtt_ns);
  base_ns_ = std::min(base_ns_, rtt_ns);
  if (added_ == 0 || now - base_renewed_at_ > kPeriodNs) {
    base_ns_ = next_base_ns_;
    next_base_ns_ = rtt_ns;
    base_renewed_at_ = now;
  }
}

}  // namespace spindrift::transport
