#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/input/settings.h"
#include "sim/scenario.h"

namespace spindrift::sim {

// What the user asks for. A case overrides the scenario's settings, and the flags override both.
struct StudyRequest {
  Description scenario;
  std::vector<Description> cases;
  Settings measured_hosts;  // for the stacks in software alone; only the flags override it
  Description flags;
};

// One value of a sweep.
struct Swept {
  std::string key;
  std::string text;
  std::optional<double> number;  // in `unit`; a choice or a file has none
  std::string_view unit;
};

// One run.
struct StudyPoint {
  Scenario scenario;
  std::string_view transport;  // as it was asked for
  std::string name;            // by its case and that transport
  std::string label;           // the same, in words that tell the two kinds of SRD apart
  std::string shared_case;     // the name of its case, if other transports are in that too
  std::vector<Swept> swept;
  std::size_t variant = 0;  // the same for runs that differ only in their seeds
};

// Runs to be compared: each case with each of its transports, for all values of all sweeps, and each seed.
struct Study {
  std::string title;
  std::vector<StudyPoint> points;
  std::vector<std::string> notes;  // of settings that no run uses
};

// Throws InputError. All points are checked before any runs.
Study plan_study(const StudyRequest& request);

}  // namespace spindrift::sim
