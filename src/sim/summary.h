#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/simulation.h"

namespace spindrift::sim {

// Percentiles are by nearest rank.
struct Spread {
  std::size_t count = 0;
  double mean = 0;
  double p50 = 0;
  double p99 = 0;
  double p999 = 0;
  double max = 0;
};

// In Amdahl's law with overhead, 1 / S(N) = s + (1 - s) / N + γ(N).
struct Scaling {
  double speed_up = 0;
  double efficiency = 0;
  double overhead = 0;
};

// As nccl-tests gives them, in GB/s.
struct Bandwidths {
  double time_us = 0;
  double algorithm = 0;  // the size over the time
  double bus = 0;        // that, scaled to what one rank's links have to carry
};

// The figures of one run. Those about flows count the completed ones.
struct Summary {
  struct SizeClass {
    std::uint64_t up_to_bytes = 0;  // a power of ten, and more than a tenth of it
    Spread slowdown;
  };

  struct NamedFlow {
    std::string name;
    std::optional<double> fct_us;
  };

  Spread fct_us;
  Spread slowdown;
  Spread short_slowdown;  // of flows up to kShortFlowBytes
  std::vector<SizeClass> by_size;
  std::vector<double> fct_quantiles_us;  // evenly spaced, from the least to the greatest
  std::vector<NamedFlow> named_flows;
  double goodput_gbps = 0;            // of all together, from the first start to the end of the run
  double flow_goodput_gbps = 0;       // the mean of each one's own; endless ones count too
  double retransmitted_fraction = 0;  // of the packets that were sent for the first time
  std::optional<Scaling> scaling;
  std::optional<Bandwidths> collective;
  double span_us = 0;  // from the first start to the end of the run
};

inline constexpr std::uint64_t kShortFlowBytes = 10'000;

Summary summarise(const Scenario& scenario, const Outcome& outcome);

// What a flow would take alone, without headers, until the acknowledgement is back.
double ideal_ns(const Scenario& scenario, const Topology& topology, const Flow& flow);

}  // namespace spindrift::sim
