#include "cli/bench/hockney.h"

#include <algorithm>
#include <cmath>

#include "cli/bench/results.h"

namespace spindrift::cli::bench {

std::optional<HockneyFit> fit_hockney(const std::vector<Timed>& times) {
  if (times.size() < 3) return std::nullopt;
  const auto weighted_sum = [&](auto term) {
    double sum = 0;
    for (const auto& [bytes, time_us] : times) sum += term(bytes, time_us) / (time_us * time_us);
    return sum;
  };
  const double weights = weighted_sum([](double, double) { return 1; });
  const double mean_n = weighted_sum([](double n, double) { return n; }) / weights;
  const double mean_t = weighted_sum([](double, double t) { return t; }) / weights;
  double slope =
      std::max(0.0, weighted_sum([&](double n, double t) { return (n - mean_n) * (t - mean_t); }) /
                        weighted_sum([&](double n, double) { return (n - mean_n) * (n - mean_n); }));
  const double alpha_us = std::max(0.0, mean_t - slope * mean_n);
  if (alpha_us == 0)
    slope = weighted_sum([](double n, double t) { return n * t; }) /
            weighted_sum([](double n, double) { return n * n; });

  HockneyFit fit{.alpha_us = alpha_us, .beta_ns_per_byte = 1e3 * slope};
  const double spread = weighted_sum([&](double, double t) { return std::pow(t - mean_t, 2); });
  const double misfit = weighted_sum([&](double n, double t) { return std::pow(t - fit.time_us(n), 2); });
  fit.r_squared = spread > 0 ? 1 - misfit / spread : 1;
  for (const auto& [bytes, time_us] : times)
    fit.worst_error = std::max(fit.worst_error, std::abs(fit.time_us(bytes) / time_us - 1));
  return fit;
}

const ResultPoint* Measured::find(Operation operation, std::uint64_t bytes) const {
  const auto found = std::ranges::find_if(
      points, [&](const ResultPoint& point) { return point.operation == operation && point.bytes == bytes; });
  return found == points.end() ? nullptr : &*found;
}

std::optional<HockneyFit> Measured::fit(Operation operation) const {
  std::vector<Timed> times;
  for (const ResultPoint& point : points) {
    if (point.operation == operation)
      times.push_back({static_cast<double>(point.bytes), *point.latency_us[kMedian]});
  }
  return fit_hockney(times);
}

}  // namespace spindrift::cli::bench
