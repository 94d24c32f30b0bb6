#pragma once

#include "cli/doctor/cluster_survey.h"

namespace spindrift::cli::doctor {

// A row and a column for each host.
void print_matrix(const ClusterSurvey& survey);

void print_cluster_json(const ClusterSurvey& survey, const Checks& checks);

}  // namespace spindrift::cli::doctor
