#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "cli/report/table.h"
#include "cli/sim/runs.h"

namespace spindrift::cli {

std::string_view name_of(sim::Outcome::End end);
// With the number of hosts, in a sweep.
std::string label_of(const SimRun& run, bool is_sweep);

// The fabric and the workload, each on one line; several where the runs differ.
Words describe_runs(const std::vector<SimRun>& runs, bool is_sweep);
// One line for each run that did not complete.
Words describe_troubles(const std::vector<SimRun>& runs, bool is_sweep);

// A column for each run.
Table comparison_table(const std::vector<SimRun>& runs);
// A row for each run.
Table sweep_table(const std::vector<SimRun>& runs);

std::string results_json(const std::vector<SimRun>& runs);
void write_flows_csv(const std::vector<SimRun>& runs, std::FILE* file);
std::string report_html(const sim::Study& study, const std::vector<SimRun>& runs);

}  // namespace spindrift::cli
