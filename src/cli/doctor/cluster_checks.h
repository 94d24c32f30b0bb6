#pragma once

#include "cli/doctor/cluster_survey.h"

// Each names a fault once, with the hosts that have it.
namespace spindrift::cli::doctor {

inline constexpr const char* kStartAgentCure =
    "install Spindrift at the same path there, and make sure that ssh gets there without a password; --ssh "
    "names another command";

Check check_agents(const ClusterSurvey& survey);
Check check_members(const ClusterSurvey& survey);
Check check_differences(const ClusterSurvey& survey);

// Adds a finding to each pair that is far slower than most, which the pair itself cannot know.
void mark_slow_pairs(ClusterSurvey& survey);
Check check_pairs(const ClusterSurvey& survey);
// Of the pairs' findings, each once.
Words fault_ids_of(const ClusterSurvey& survey);

}  // namespace spindrift::cli::doctor
