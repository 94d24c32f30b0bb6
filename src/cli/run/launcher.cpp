#include "cli/run/launcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string_view>

#include "cli/run/open_mpi.h"
#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

// The rest of the first line that starts with `label`.
std::optional<std::string> labelled_line(const std::string& text, std::string_view label) {
  for (const std::string& line : split(text, '\n')) {
    if (line.starts_with(label)) return line.substr(label.size());
  }
  return std::nullopt;
}

// What a program beside the launcher prints; nothing when it is absent or fails.
std::string ask_sibling(const Path& launcher, Words command, const std::string& assignment = "") {
  command.front() = launcher.parent_path() / command.front();
  if (!assignment.empty()) command.insert(command.begin(), {"/usr/bin/env", assignment});
  return capture_command(command).value_or("");
}

bool is_script(const Path& program) {
  std::ifstream file(program);
  return file.get() == '#' && file.get() == '!';
}

void inspect_open_mpi(const Path& program, const std::string& name, Launcher& launcher) {
  if (name == "oshrun" || name == "shmemrun") {
    launcher.obstacle =
        "Open MPI's OpenSHMEM runs only over UCX, never over libfabric: build the program with Sandia "
        "OpenSHMEM, and start it with that library's oshrun or with mpirun";
    return;
  }
  const std::string components = with_our_components("");
  const std::string info =
      ask_sibling(program, {"ompi_info", "--parsable", "--all"},
                  components.empty() ? "" : fmt::format("{}={}", kComponentPathVariable, components));
  const auto env_list = labelled_line(info, "mca:mca:base:param:mca_base_env_list:value:");
  // Without an ompi_info to ask, the components decide for themselves in each rank.
  launcher.loads_our_btl = !components.empty() && (!env_list || labelled_line(info, "mca:btl:spindrift:"));
  if (!env_list) return;
  launcher.env_list = *env_list;
  std::erase(launcher.env_list, '"');
  if (!launcher.loads_our_btl && !labelled_line(info, "mca:mtl:ofi:")) {
    launcher.obstacle = fmt::format(
        "the Open MPI of {} has no libfabric support (ompi_info lists no mtl ofi): use one built --with-ofi",
        program.string());
  } else if (!launcher.loads_our_btl && !labelled_line(info, "mca:btl:ofi:")) {
    launcher.obstacle = fmt::format(
        "the Open MPI of {} cannot run every program over libfabric (ompi_info lists no btl ofi): use 4.1 or "
        "later",
        program.string());
  }
}

void inspect_mpich(const Path& program, Launcher& launcher) {
  const auto device = labelled_line(ask_sibling(program, {"mpichversion"}), "MPICH Device:");
  if (!device || mentions(*device, "ofi")) return;
  launcher.obstacle = fmt::format(
      "the MPICH of {} has no libfabric support (its device is {}): use one built --with-device=ch4:ofi",
      program.string(), device->substr(std::min(device->find_first_not_of(" \t"), device->size())));
}

Launcher inspect_launcher(const Path& path, const std::string& name, std::size_t word) {
  Launcher launcher{.word = word};
  if (name == "srun") return {LauncherKind::kSlurm, word};
  const Path program = std::filesystem::canonical(path);
  // A script under a launcher's name may do anything with --version, even start its job.
  if (is_script(program)) {
    if (name == "mpirun" && find_program(program.parent_path() / "impi_info", ""))
      launcher.kind = LauncherKind::kHydra;
    return launcher;
  }
  const std::string version = capture_command({path, "--version"}).value_or("");
  if (mentions(version, "(OpenRTE)") || mentions(version, "(Open MPI)") || mentions(version, "(PRRTE)")) {
    const bool is_orte = program.filename() == "orterun" || mentions(version, "(Open MPI) 4.");
    launcher.kind = is_orte ? LauncherKind::kOpenMpi4 : LauncherKind::kOpenMpi5;
    inspect_open_mpi(program, name, launcher);
  } else if (mentions(version, "Intel(R) MPI")) {
    launcher.kind = LauncherKind::kHydra;
  } else if (mentions(version, "HYDRA")) {
    launcher.kind = LauncherKind::kHydra;
    inspect_mpich(program, launcher);
  }
  return launcher;
}

}  // namespace

Launcher identify_launcher(const Job& job) {
  for (std::size_t word = 0; word < job.command.size(); ++word) {
    // Without a suffix, as in mpirun.openmpi and mpiexec.hydra.
    const std::string name = Path(job.command[word]).stem();
    if (!contains({"mpirun", "mpiexec", "orterun", "prterun", "oshrun", "shmemrun", "srun"}, name)) continue;
    if (const auto path = find_program(job.command[word], value_of(job.environment, "PATH"))) {
      return inspect_launcher(*path, name, word);
    }
  }
  return {};
}

}  // namespace spindrift::cli
