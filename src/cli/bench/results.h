#pragma once

#include "cli/bench/hockney.h"
#include "cli/bench/protocol.h"

namespace spindrift::cli::bench {

inline constexpr std::array<const char*, kQuantiles.size()> kQuantileNames{"min", "p50",  "p90",
                                                                           "p99", "p999", "max"};
inline constexpr std::size_t kMedian = 1;
inline constexpr std::size_t kP99 = 3;
inline constexpr std::size_t kP999 = 4;

// One operation at one size.
struct ResultPoint {
  Operation operation = Operation::kSend;
  std::uint64_t bytes = 0;
  std::uint64_t samples = 0;
  // Without those that so few samples cannot tell from the greatest.
  std::array<std::optional<double>, kQuantiles.size()> latency_us;
  double mean_latency_us = 0;
  std::uint64_t window = 0;
  double per_second = 0;

  double gbps() const { return 8e-9 * static_cast<double>(bytes) * per_second; }
  // Each is above 1 where this point is the faster.
  double latency_speed_up(const ResultPoint& baseline) const {
    return *baseline.latency_us[kMedian] / *latency_us[kMedian];
  }
  double stream_speed_up(const ResultPoint& baseline) const { return per_second / baseline.per_second; }
};

// One provider's, as far as it got.
struct Measured {
  std::string provider;
  std::optional<EndpointCard> local;
  std::optional<EndpointCard> remote;
  bool through_shared_memory = false;  // known only of Spindrift
  std::vector<ResultPoint> points;
  std::string error;

  const ResultPoint* find(Operation operation, std::uint64_t bytes) const;
  // To the median latencies.
  std::optional<HockneyFit> fit(Operation operation) const;
};

struct Results {
  Plan plan;
  std::vector<Measured> providers;

  // With any layer over it, as in "tcp;ofi_rxm". Null if it was not asked for.
  const Measured* of(std::string_view provider) const {
    for (const Measured& measured : providers) {
      if (measured.provider.substr(0, measured.provider.find(';')) == provider) return &measured;
    }
    return nullptr;
  }
  // What the others' ratios refer to.
  const Measured& baseline() const { return of("tcp") != nullptr ? *of("tcp") : providers.front(); }
};

}  // namespace spindrift::cli::bench
