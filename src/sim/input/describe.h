#pragma once

// A scenario in words, for tables and reports.

#include <string>
#include <string_view>
#include <vector>

#include "sim/input/settings.h"
#include "sim/scenario.h"

namespace spindrift::sim {

std::string_view network_name(TransportKind transport);
// As in "dcqcn, pfc, 4 QPs".
std::string describe_transport(const Scenario& scenario);
std::string describe_fabric(const Scenario& scenario);
// Empty for a healthy fabric.
std::string describe_faults(const Scenario& scenario);
std::string describe_workload(const Scenario& scenario);

std::string describe_size(double bytes);
std::string describe_time(double ns);

template <typename Enum>
std::string choice_name(std::string_view key, Enum choice) {
  return std::string(split_at(Settings::form_of(key), "|")[static_cast<std::size_t>(choice)]);
}

// Something that a result depends on.
struct Assumption {
  std::string key;  // a setting's, or "model." and a word for what no setting changes
  std::string value;
  std::string source;  // "given", or where the default comes from

  bool operator==(const Assumption&) const = default;
};

std::vector<Assumption> assumptions_of(const Scenario& scenario);

}  // namespace spindrift::sim
