#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "cli/report/table.h"
#include "cli/sim/answer.h"
#include "sim/input/describe.h"

namespace spindrift::cli {

std::string_view name_of(sim::Outcome::End end);
// As in "link_speed = 400G"; empty outside a sweep.
std::string describe_swept(const SimRun& run);
// With the values of a sweep.
std::string label_of(const SimRun& run);
// Without what the contest's conditions say already.
std::string label_in(const SimRun& run);

// The fabric, its faults and the workload, each on one line; several where the runs differ.
Words describe_runs(const std::vector<SimRun>& runs);
// One line for each run that did not finish.
Words describe_troubles(const std::vector<SimRun>& runs);

std::string axis_name(const SimRun& run, std::size_t sweep);
// A column for each contender, or in a sweep a row.
Table figures_table(const std::vector<Contender>& contenders);
Table ranking_table(const Contest& contest);

struct Assumptions {
  Table settings;  // each with its value, its source and the runs that it is for
  Words models;    // a sentence for each thing that no setting changes
};

Assumptions gather_assumptions(const std::vector<Contender>& contenders);

std::string results_text(const sim::Study& study, const std::vector<SimRun>& runs);
std::string results_json(const std::vector<SimRun>& runs);
void write_flows_csv(const std::vector<SimRun>& runs, std::FILE* file);
std::string report_html(const sim::Study& study, const std::vector<SimRun>& runs);

}  // namespace spindrift::cli
