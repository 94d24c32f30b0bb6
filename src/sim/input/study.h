#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/input/settings.h"
#include "sim/scenario.h"

namespace spindrift::sim {

// What the user asks for. A case overrides the scenario's settings, and the flags override both.
struct Request {
  Description scenario;
  std::vector<Description> cases;
  Description flags;
};

// Runs to be compared: each case with each of its transports, for each number of hosts in a sweep.
struct Study {
  std::string title;
  bool is_sweep = false;
  std::vector<Scenario> points;
};

// Throws InputError. All points are checked before any runs.
Study plan_study(const Request& request);

std::string_view name_of(TransportKind transport);
// As in "dcqcn, pfc, go-back-n".
std::string describe_transport(const Scenario& scenario);
std::string describe_fabric(const Scenario& scenario);
std::string describe_workload(const Scenario& scenario);

}  // namespace spindrift::sim
