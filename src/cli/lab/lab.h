#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file_descriptor.h"
#include "base/result.h"
#include "cli/lab/topology.h"
#include "cli/system/files.h"
#include "cli/system/text.h"

namespace spindrift::cli {

struct SpineFaults {
  std::uint64_t loss_ppm = 0;
  std::uint64_t rate_bps = 0;  // zero: unlimited
  std::uint64_t delay_us = 0;  // each way
  bool cut = false;
};

struct RailFaults {
  std::uint64_t rate_bps = 0;      // towards each host; zero: unlimited
  std::uint64_t nic_rate_bps = 0;  // out of each host; zero: unlimited
  bool cut = false;
};

struct Faults {
  std::vector<SpineFaults> spines;  // s1 first
  std::vector<RailFaults> rails;
  std::uint64_t coalesce_us = 0;  // zero: bursts cross whole, and each interrupts its host at once
};

// One named fabric: its namespaces, and a folder that describes them.
// An object holds the lab's lock, so commands on one lab take turns.
class Lab {
 public:
  // Leaves nothing behind when it fails.
  static Result<Lab> create(const std::string& name, const Topology& topology);
  static Result<Lab> open(const std::string& name);
  static Words names();

  // Ends the processes inside the lab, and removes it. Its record need not be readable.
  static Result<> take_down(const std::string& name);

  const std::string& name() const { return name_; }
  const Topology& topology() const { return topology_; }
  const Faults& faults() const { return faults_; }
  Result<> record_faults(const Faults& faults);

  std::string namespace_of(const std::string& node) const;
  const Path& folder() const { return folder_; }
  Path hosts_path() const;
  // A link to this command, which acts as ssh under that name.
  Path ssh_path() const;

 private:
  explicit Lab(std::string name);

  static Result<Lab> find(const std::string& name);

  Result<> lock();
  Result<> load();
  Result<> build();
  Result<> destroy();
  Words namespaces() const;

  std::string name_;
  Path folder_;
  FileDescriptor lock_;
  Topology topology_;
  Faults faults_;
};

}  // namespace spindrift::cli
