#include "cli/run/open_mpi.h"

#include <fmt/format.h>
#include <unistd.h>

#include "cli/run/preflight.h"
#include "cli/system/process.h"
#include "openmpi/route.h"

namespace spindrift::cli {
namespace {

bool means_off(const std::string& value) {
  return contains({"", "0", "no", "n", "f", "false", "disabled"}, value);
}

// As the user spelt it; empty when the job does not ask for it.
std::string request_for_fault_tolerance(const Job& job, const Launcher& launcher) {
  const std::string variable = "OMPI_MCA_mpi_ft_enable";
  if (const std::string value = value_of(rank_environment(job), variable); !means_off(value))
    return "mpi_ft_enable=" + value;
  if (launcher.kind != LauncherKind::kOpenMpi5) return "";
  for (std::size_t at = launcher.word + 1; at < job.command.size(); ++at) {
    const std::string& word = job.command[at];
    std::string option = job.command[at - 1] == "--with-ft" ? "--with-ft=" + word : word;
    if (option.starts_with("--with-ft=") && !means_off(option.substr(option.find('=') + 1))) return option;
  }
  return "";
}

// Slower than our own BTL, but free of the same faults.
Words take_ofi_btl(Job& job) {
  if (job.environment["OMPI_MCA_pml"] != openmpi::kDefaultPml) return {};
  change_everywhere(job, "OMPI_MCA_pml", [](const std::string& /*given*/) { return "ob1"; });
  change_everywhere(job, "OMPI_MCA_osc",
                    [](const std::string& given) { return given.starts_with('^') ? "pt2pt,sm" : given; });
  job.environment["OMPI_MCA_btl_ofi_mode"] = "2";
  return {"this Open MPI does not load btl/spindrift, so the job takes its slower btl/ofi"};
}

}  // namespace

std::string with_our_components(const std::string& path) {
  const Result<Path> provider = find_provider(own_executable());
  const std::string folder = provider ? provider->parent_path().parent_path() / "spindrift-openmpi" : "";
  if (access((folder + "/mca_btl_spindrift.so").c_str(), R_OK) != 0) return "";
  if (contains(split(path, ':'), folder)) return path;
  // Open MPI stops at the first folder that is missing, as the user's mostly is.
  return path.empty() ? fmt::format("SYSTEM_DEFAULT:{}:USER_DEFAULT", folder) : folder + ":" + path;
}

Result<Words> suit_open_mpi(Job& job, const Launcher& launcher) {
  if (launcher.kind == LauncherKind::kHydra) return {};
  if (const std::string request = request_for_fault_tolerance(job, launcher); !request.empty()) {
    return fail(fmt::format(
        "'{}' cannot work: btl/spindrift ends the job when it loses a peer, and with fault tolerance "
        "Open MPI's libfabric components crash in MPI_Finalize; remove it, or run this job without Spindrift",
        request));
  }
  if (launcher.kind == LauncherKind::kOpenMpi4 && !launcher.loads_our_btl) return take_ofi_btl(job);
  if (with_our_components("").empty()) return {};
  const bool uses_short_name = rank_environment(job).contains(kShortComponentPathVariable);
  change_everywhere(job, uses_short_name ? kShortComponentPathVariable : kComponentPathVariable,
                    with_our_components);
  if (launcher.kind == LauncherKind::kOpenMpi5 && !launcher.loads_our_btl &&
      job.environment["OMPI_MCA_pml"] == openmpi::kDefaultPml) {
    return Words{
        "this Open MPI does not load btl/spindrift, so the job takes pml/cm, which cannot revoke a "
        "communicator or start a second session"};
  }
  return {};
}

}  // namespace spindrift::cli
