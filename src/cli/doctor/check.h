#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace spindrift::cli::doctor {

enum class Severity : std::uint8_t {
  kNone,
  kWarning,  // a job would run, but slowly or not as it was told to
  kError,    // a job would fail, or the check could not be made
};

struct Finding {
  Severity severity = Severity::kNone;
  std::string id;  // scripts rely on it, and docs/troubleshooting.md lists it
  std::string problem;
  std::string cure;
  std::vector<std::string> hosts;  // that it points to, in a report on several
};

struct Check {
  std::string name;
  std::string summary;  // what was seen, good or bad
  std::vector<Finding> findings;

  void warn(std::string id, std::string problem, std::string cure) {
    findings.push_back({Severity::kWarning, std::move(id), std::move(problem), std::move(cure)});
  }
  void fail(std::string id, std::string problem, std::string cure) {
    findings.push_back({Severity::kError, std::move(id), std::move(problem), std::move(cure)});
  }
};

using Checks = std::vector<Check>;

}  // namespace spindrift::cli::doctor
