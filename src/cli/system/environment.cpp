#include "cli/system/environment.h"

#include <unistd.h>

#include <cstdlib>

namespace spindrift::cli {

Environment parse_environment(const Words& assignments) {
  Environment environment;
  for (const std::string& assignment : assignments) {
    if (const std::size_t equals = assignment.find('='); equals != std::string::npos) {
      environment.emplace(assignment.substr(0, equals), assignment.substr(equals + 1));
    }
  }
  return environment;
}

Environment current_environment() {
  Words assignments;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    assignments.emplace_back(*entry);
  }
  return parse_environment(assignments);
}

void replace_environment(const Environment& environment) {
  clearenv();
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
}

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

}  // namespace spindrift::cli
