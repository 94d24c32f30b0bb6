#pragma once

#include <string>

#include "base/result.h"
#include "cli/run/job.h"
#include "cli/run/launcher.h"

// What each release of Open MPI needs beyond the selection. docs/running.md gives the reasons.
namespace spindrift::cli {

// Two names of one parameter. Open MPI 5's launcher also gives the short one to PMIx, which then complains.
inline constexpr const char* kComponentPathVariable = "OMPI_MCA_opal_mca_base_component_path";
inline constexpr const char* kShortComponentPathVariable = "OMPI_MCA_mca_base_component_path";

// That search path, with our components on it. Empty when they are not installed.
std::string with_our_components(const std::string& path);

// Refuses what cannot work, and steers Open MPI round the faults of its pml/cm. Returns notes for the user.
Result<Words> suit_open_mpi(Job& job, const Launcher& launcher);

}  // namespace spindrift::cli
