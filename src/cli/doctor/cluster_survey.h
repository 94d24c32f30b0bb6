#pragma once

#include <string>
#include <vector>

#include "cli/doctor/agent.h"
#include "cli/doctor/doctor.h"

namespace spindrift::cli::doctor {

struct Member {
  std::string name;     // as the user gave it
  std::string failure;  // why its agent did not start, or was lost
  HostReport report;    // empty if it did not start
};

struct Pair {
  std::size_t caller = 0;  // among the members
  std::size_t listener = 0;
  ProbeResult result;
};

struct ClusterSurvey {
  std::vector<Member> members;
  std::vector<Pair> pairs;
};

// Starts an agent on each host. They probe in rounds, in each of which a host has one partner.
ClusterSurvey survey_cluster(const Words& hosts, const Options& options);

}  // namespace spindrift::cli::doctor
