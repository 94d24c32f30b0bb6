#pragma once

#include <vector>

#include "sim/workloads/job.h"

namespace spindrift::sim {

// A collective as NCCL runs it: a pipeline of hops, each of which passes on the same number of slices.
struct Pipeline {
  // Between hosts, `from` and `to` are the ranks whose NICs it uses.
  struct Hop {
    std::uint32_t from = 0;
    std::uint32_t to = 0;
    bool between_hosts = false;
    std::uint8_t channel = 0;
    std::uint64_t slice_bytes = 0;
    std::vector<std::uint32_t> inputs;  // the hops whose slices it needs
  };

  std::vector<Hop> hops;
  std::uint32_t channels = 1;
  std::uint32_t slices = 0;
  std::uint32_t lead = 0;   // the slices that a hop sends before it needs any
  std::uint32_t depth = 0;  // the slices that the buffer at the end of a hop holds

  // A sample has fewer slices or smaller ones, and stands for this many times its own bytes.
  double scale = 1;
  // Of a sample that starts with the pipeline full: the hops that the first slice would have had to cross.
  std::uint32_t skipped_hops_between_hosts = 0;
  std::uint32_t skipped_hops_inside = 0;

  // Of the hops between hosts.
  Volume volume() const;
};

// All of the scenario's collective, or a sample where that would be too many packets.
Pipeline plan_collective(const Scenario& scenario);

// The parent of each host in one of two binary trees; the root is its own. Each host is a leaf in one of
// them, except for one of an odd number.
std::vector<std::uint32_t> tree_parents(std::uint32_t hosts, bool second);

}  // namespace spindrift::sim
