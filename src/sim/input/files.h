#pragma once

// Readers for the files of other simulators. Each throws InputError.

#include <string>
#include <vector>

#include "sim/input/text.h"
#include "sim/scenario.h"

namespace spindrift::sim {

// htsim's connection matrix (.cm).
struct TrafficFile {
  struct Failure {
    std::string origin;
    std::uint32_t tier = 0;
    std::uint32_t switch_number = 0;
    std::uint32_t link = 0;
  };

  std::shared_ptr<const Traffic> traffic;
  std::uint32_t nodes = 0;  // as declared, or else as used
  Value highest_node;
  std::vector<Failure> failures;
};

TrafficFile read_traffic_file(const std::string& path, double ns_per_start_unit);

// htsim's fat tree (.topo). Buffers that it does not give are zero.
Shape read_topology_file(const std::string& path);

// HPCC's: on each line a size in bytes and the share of flows up to it, which ends at 1 or at 100.
SizeDistribution read_size_distribution(const std::string& path);

}  // namespace spindrift::sim
