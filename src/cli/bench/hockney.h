#pragma once

#include <optional>
#include <vector>

namespace spindrift::cli::bench {

// Hockney's model: n bytes take α + β n.
struct HockneyFit {
  static constexpr double kLeastGoodRSquared = 0.9;
  static constexpr double kWorstGoodError = 0.3;

  double alpha_us = 0;
  double beta_ns_per_byte = 0;
  double r_squared = 0;    // with the weights of the fit
  double worst_error = 0;  // as a share of the measured time

  // A poor one's α and β describe no real costs.
  bool is_good() const { return r_squared >= kLeastGoodRSquared && worst_error <= kWorstGoodError; }
  double time_us(double bytes) const { return alpha_us + beta_ns_per_byte * bytes / 1e3; }
  // The size that reaches half of the top speed.
  std::optional<double> half_speed_bytes() const {
    return beta_ns_per_byte > 0 ? std::optional(1e3 * alpha_us / beta_ns_per_byte) : std::nullopt;
  }
};

struct Timed {
  double bytes = 0;
  double time_us = 0;
};

// By least squares of the relative errors, or else the largest size alone would decide α. Neither term is
// negative. Nothing from fewer than three sizes, which any line would fit.
std::optional<HockneyFit> fit_hockney(const std::vector<Timed>& times);

}  // namespace spindrift::cli::bench
