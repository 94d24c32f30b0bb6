#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "sim/workloads/job.h"

namespace spindrift::sim {

// Who sends what to whom in each round of one step.
class Pattern {
 public:
  struct Send {
    std::uint32_t to;
    std::uint64_t bytes;
  };

  struct Round {
    std::vector<Send> sends;
    std::uint32_t receives = 0;
  };

  Pattern(const Workload& workload, std::uint64_t seed);

  std::uint32_t rounds() const;
  Round round(std::uint32_t rank, std::uint32_t index) const;
  Volume volume() const;

 private:
  Round incast_round(std::uint32_t rank, std::uint32_t index) const;
  Round doubling_round(std::uint32_t rank, std::uint32_t index) const;
  Round halo_round(std::uint32_t rank) const;

  const Workload& workload_;
  std::uint32_t ranks_;
  std::uint64_t bytes_;                     // of one message
  std::vector<std::uint32_t> partners_;     // of a permutation
  std::array<std::uint32_t, 3> grid_ = {};  // of a halo exchange
};

// One rank's share of a step's work, without jitter.
double compute_ns_per_rank(const Workload& workload);
// What one host would take for the work of all.
double compute_ns_alone(const Workload& workload);

}  // namespace spindrift::sim
