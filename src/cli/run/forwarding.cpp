#include "cli/run/forwarding.h"

#include <algorithm>
#include <iterator>

#include "cli/run/nccl.h"
#include "cli/run/open_mpi.h"
#include "cli/run/selection.h"

namespace spindrift::cli {
namespace {

constexpr const char* kEnvListVariable = "OMPI_MCA_mca_base_env_list";

Words forwarded_names(const Job& job) {
  Words names;
  for (const auto& [name, value] : job.environment) {
    if (name.starts_with("FI_") || name.starts_with(kRunVariable) || name == kComponentPathVariable ||
        name == kShortComponentPathVariable || is_selection_variable(name) ||
        is_nccl_plugin_variable(job, name))
      names.push_back(name);
  }
  return names;
}

// Open MPI's launchers forward these by themselves.
Words without_mca_names(Words names) {
  std::erase_if(names, [](const std::string& name) { return name.starts_with("OMPI_"); });
  return names;
}

// Leaves out each name that follows `option`, with a value or without.
Words not_given_by(const std::string& option, const Words& words, Words names) {
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (words[at - 1] == option) std::erase(names, words[at].substr(0, words[at].find('=')));
  }
  return names;
}

// Adds names to a list of NAME and NAME=VALUE entries. The user's values stay, except for the selection.
std::string extend_list(const std::string& list, char separator, const Words& names) {
  Words entries = split(list, separator);
  for (const std::string& name : names) {
    const auto has_name = [&](const std::string& entry) {
      return entry == name || entry.starts_with(name + "=");
    };
    if (name.starts_with("FI_PROVIDER") || is_selection_variable(name)) std::erase_if(entries, has_name);
    if (std::none_of(entries.begin(), entries.end(), has_name)) entries.push_back(name);
  }
  return join(entries, std::string(1, separator));
}

bool has_any(const Words& command, const Words& options) {
  return std::find_first_of(command.begin(), command.end(), options.begin(), options.end()) != command.end();
}

// Open MPI 4 refuses -x beside mca_base_env_list, so a list that is in use has to carry our names.
bool extend_env_list(Job& job, const Launcher& launcher, const Words& names) {
  const std::string delimiter = value_of(rank_environment(job), "OMPI_MCA_mca_base_env_list_delimiter") + ";";
  for (const Assignment& assignment : find_assignments(job.command)) {
    if (assignment.name != kEnvListVariable) continue;
    rewrite(job.command, assignment, extend_list(assignment.value, delimiter.front(), names));
    return true;
  }
  if (!job.environment.contains(kEnvListVariable) && launcher.env_list.empty()) return false;
  std::string& list = job.environment.try_emplace(kEnvListVariable, launcher.env_list).first->second;
  list = extend_list(list, delimiter.front(), names);
  return true;
}

// Open MPI 5 gives these to the ranks of MPI_Comm_spawn too, which inherit no -x.
void forward_by_pmix_patterns(Job& job, const Words& names) {
  std::string& patterns =
      job.environment.try_emplace("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*").first->second;
  patterns = extend_list(patterns, ',', names);
}

// For an Open MPI launcher whose command line is out of reach.
void forward_by_environment(Job& job, const Launcher& launcher, const Words& names) {
  if (extend_env_list(job, launcher, names)) return;
  // Where Open MPI 4 keeps the -x lines of a --tune file. Unlike the public list, it allows -x beside it.
  job.environment["OMPI_MCA_mca_base_env_list_internal"] = join(names, ";");
}

void forward_by_x_options(Job& job, const Launcher& launcher, const Words& names) {
  Words command(job.command.begin(), job.command.begin() + static_cast<std::ptrdiff_t>(launcher.word));
  // `opener` is the launcher or a ':'. In Open MPI 4 each program needs its own -x; in 5 the first serves
  // all.
  for (auto opener = job.command.begin() + std::ssize(command); opener != job.command.end();) {
    const auto end = launcher.kind == LauncherKind::kOpenMpi4 ? std::find(opener + 1, job.command.end(), ":")
                                                              : job.command.end();
    command.push_back(*opener);
    for (const std::string& name : not_given_by("-x", Words(opener, end), names))
      command.insert(command.end(), {"-x", name});
    command.insert(command.end(), opener + 1, end);
    opener = end;
  }
  job.command = command;
}

// Hydra forwards everything unless told not to, but Intel's mpirun script may reset FI_PROVIDER_PATH first.
void forward_by_genv_options(Job& job, const Launcher& launcher, const Words& names) {
  if (has_any(job.command, {"-configfile", "--configfile"})) return;  // which has to stand alone
  const auto first_option = job.command.begin() + static_cast<std::ptrdiff_t>(launcher.word) + 1;
  const Environment inherited = rank_environment({Words(job.command.begin(), first_option), job.environment});
  Words options;
  for (const std::string& name : not_given_by("-genv", Words(first_option, job.command.end()), names)) {
    options.insert(options.end(), {"-genv", name, inherited.at(name)});
  }
  job.command.insert(first_option, options.begin(), options.end());
}

// srun forwards everything, unless --export or SLURM_EXPORT_ENV gives it a list.
void forward_by_export_option(Job& job, const Launcher& launcher, const Words& names) {
  const auto extended = [&](const std::string& list) {
    if (list == "ALL") return list;
    return extend_list(list == "NONE" || list == "NIL" ? "" : list, ',', names);
  };
  for (const char* variable : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}) {
    if (job.environment.contains(variable)) job.environment[variable] = extended(job.environment[variable]);
  }
  if (launcher.kind != LauncherKind::kSlurm) return;
  const std::string joined = "--export=";
  for (std::size_t at = launcher.word + 1; at < job.command.size(); ++at) {
    std::string& word = job.command[at];
    if (word.starts_with(joined))
      word.replace(joined.size(), word.size(), extended(word.substr(joined.size())));
    if (job.command[at - 1] == "--export") word = extended(word);
  }
}

}  // namespace

void forward_settings(Job& job, const Launcher& launcher) {
  const Words names = forwarded_names(job);
  if (launcher.kind == LauncherKind::kOpenMpi5 || launcher.kind == LauncherKind::kUnknown)
    forward_by_pmix_patterns(job, without_mca_names(names));
  switch (launcher.kind) {
    case LauncherKind::kOpenMpi4:
    case LauncherKind::kOpenMpi5:
      if (has_any(job.command, {"--app", "-app"})) {
        forward_by_environment(job, launcher, without_mca_names(names));
      } else if (!extend_env_list(job, launcher, without_mca_names(names))) {
        forward_by_x_options(job, launcher,
                             launcher.kind == LauncherKind::kOpenMpi4 ? without_mca_names(names) : names);
      }
      return;
    case LauncherKind::kHydra:
      forward_by_genv_options(job, launcher, names);
      return;
    case LauncherKind::kSlurm:
      forward_by_export_option(job, launcher, names);
      return;
    case LauncherKind::kUnknown:
      forward_by_environment(job, launcher, without_mca_names(names));
      forward_by_export_option(job, launcher, names);
      return;
  }
}

}  // namespace spindrift::cli
