#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace spindrift::test {

// How often things happened, by name.
using Tally = std::map<std::string, std::uint64_t>;

// Runs the cluster, workload and faults that the seed stands for, and then a calm in which all must finish.
// Returns the first promise that was broken, or nothing. `trace` prints every event and packet.
std::string simulate(std::uint64_t seed, Tally& tally, bool trace = false);

}  // namespace spindrift::test
