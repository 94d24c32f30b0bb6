#pragma once

// Each builds a part of a scenario from settings, or throws InputError.

#include <map>

#include "sim/input/files.h"
#include "sim/input/settings.h"

namespace spindrift::sim {

// Reads each file once, however many runs name it.
class FileCache {
 public:
  const TrafficFile& traffic(const std::string& path, double ns_per_start_unit);
  const Shape& topology(const std::string& path);
  const SizeDistribution& sizes(const std::string& path);

 private:
  std::map<std::pair<std::string, double>, TrafficFile> traffic_;
  std::map<std::string, Shape> topologies_;
  std::map<std::string, SizeDistribution> sizes_;
};

// `job_ranks` decides the size when the settings do not.
Shape build_shape(const Settings& settings, std::uint32_t job_ranks, FileCache& files);

std::vector<Fault> build_faults(const std::vector<Entry>& entries,
                                const std::vector<TrafficFile::Failure>& failures, const Shape& shape,
                                std::uint64_t seed);

// The scenario's transport and workload have to be settled.
void read_stacks(const Settings& settings, Defects& defects, Scenario& scenario);

Scenario build_scenario(const Description& description, TransportKind transport, FileCache& files);

// As in "3", or "0-7, 12".
std::vector<std::uint32_t> read_numbers(const Value& value, std::uint32_t least, std::uint32_t most);

}  // namespace spindrift::sim
