#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cli/doctor/check.h"
#include "cli/doctor/rail_probe.h"

namespace spindrift::cli::doctor {

using Json = nlohmann::ordered_json;

std::vector<Finding> findings_of(const Checks& checks);
Severity worst_of(const Checks& checks);

void print_checks(const Checks& checks);
void print_paths(const RailReport& rail);
// A listener never learns what its caller found on the paths.
void print_verdict(const Checks& checks, bool as_listener);

Json report_json(const std::string& host, const Checks& checks, const std::vector<RailReport>& rails);
void print_json(const Json& report);

}  // namespace spindrift::cli::doctor
