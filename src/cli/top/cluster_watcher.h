#pragma once

#include <vector>

#include "cli/cluster/remote.h"
#include "cli/top/reading.h"

namespace spindrift::cli::top {

// Where an agent runs. Hosts that are namespaces of one machine see each other's processes.
struct AgentLocation {
  std::string host_name;
  std::string process_space;
};

// Follows this user's endpoints on several hosts, through an agent on each.
class ClusterWatcher {
 public:
  // Waits for the agents to start.
  ClusterWatcher(const Words& hosts, const std::string& ssh);

  // One for each host. A host that is late has an error, and may be back in a later reading.
  std::vector<Readings> read();

 private:
  void drop_repeated_endpoints(std::vector<Readings>& hosts) const;

  Remotes agents_;
  std::vector<Result<AgentLocation>> locations_;  // or why that agent has not started
};

// Until the starter has gone.
void serve_as_agent();

}  // namespace spindrift::cli::top
