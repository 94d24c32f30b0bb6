#pragma once

#include <string>
#include <vector>

#include "cli/doctor/check.h"
#include "cli/doctor/rail_probe.h"

namespace spindrift::cli::doctor {

std::vector<Finding> findings_of(const Checks& checks);
Severity worst_of(const Checks& checks);

void print_checks(const Checks& checks);
void print_paths(const RailReport& rail);
// A listener never learns what its caller found on the paths.
void print_verdict(const Checks& checks, bool as_listener);

void print_json(const std::string& host, const Checks& checks, const std::vector<RailReport>& rails);

}  // namespace spindrift::cli::doctor
