#include "cli/run/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "cli/run/counters.h"
#include "cli/run/forwarding.h"
#include "cli/run/nccl.h"
#include "cli/run/preflight.h"
#include "cli/run/selection.h"
#include "cli/run/supervisor.h"
#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

// Where ranks leave their counters, until the job has ended.
class JobFolder {
 public:
  // The home folder comes first, as the one that a cluster's hosts are most likely to share.
  explicit JobFolder(const Environment& environment) {
    const std::string home = value_of(environment, "HOME");
    for (const std::string& parent : {home, value_of(environment, "TMPDIR"), std::string("/tmp")}) {
      std::string pattern = parent + "/.spindrift-run-XXXXXX";
      if (path_.empty() && parent.starts_with('/') && mkdtemp(pattern.data()) != nullptr) path_ = pattern;
    }
  }
  JobFolder(const JobFolder&) = delete;
  JobFolder& operator=(const JobFolder&) = delete;
  ~JobFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  // Empty when none could be made.
  const Path& path() const { return path_; }

 private:
  Path path_;
};

// Ranks may start in any folder, so they all get one absolute path.
Path settle_stats_folder(Job& job, const Path& job_folder) {
  const std::string given = value_of(rank_environment(job), kStatsVariable);
  Path folder = given.empty() ? job_folder : std::filesystem::absolute(given);
  job.environment[kRunVariable] = job_folder;
  job.environment[kStatsVariable] = folder;
  for (const Assignment& assignment : find_assignments(job.command)) {
    if (assignment.name == kStatsVariable) rewrite(job.command, assignment, folder);
  }
  return folder;
}

Result<> prepare_job(Job& job, bool skip_checks) {
  const auto provider = find_provider(own_executable());
  if (!provider) return fail(provider.error().message);
  const auto notes = select_spindrift(job, provider->parent_path());
  if (!notes) return fail(notes.error().message);
  const auto nccl_notes = select_nccl_plugin(job, provider->parent_path().parent_path());
  if (!nccl_notes) return fail(nccl_notes.error().message);
  if (auto valid = check_settings(rank_environment(job)); !valid) return valid;
  const Launcher launcher = identify_launcher(job);
  if (!skip_checks) {
    if (!launcher.obstacle.empty()) return fail(launcher.obstacle);
    if (auto loads = check_provider(*provider); !loads) return loads;
  }
  for (const std::string& note : *notes) tell(note);
  for (const std::string& note : *nccl_notes) tell(note);
  forward_settings(job, launcher);
  return {};
}

std::string quoted_for_shell(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || mentions("_-+=/.,:@", {&c, 1});
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

void print_job(const Job& job) {
  const Environment own = current_environment();
  for (const auto& [name, value] : job.environment) {
    if (value != value_of(own, name)) fmt::print("export {}={}\n", name, quoted_for_shell(value));
  }
  Words command;
  for (const std::string& word : job.command) command.push_back(quoted_for_shell(word));
  fmt::print("{}\n", join(command, " "));
}

// No counters turned up. That proves something only if a rank ran where we could see it.
Result<> judge_missing_counters(const Job& job, const Outcome& outcome, const Path& stats_folder) {
  const bool succeeded = outcome.wait_status == 0;
  const std::string its_folder = outcome.rank ? value_of(outcome.rank->environment, kStatsVariable) : "";
  if (!its_folder.empty() && its_folder != stats_folder) {
    tell(fmt::format("cannot confirm that the job used Spindrift: it moved its counters to {}", its_folder));
  } else if (outcome.rank) {
    const Words changes = changed_selections(job.environment, outcome.rank->environment);
    const std::string cause = changes.empty()
                                  ? "either its MPI lacks libfabric support, or it never started MPI"
                                  : fmt::format("something that the job runs set {}", join(changes, " "));
    if (succeeded) {
      return fail(fmt::format("the job did NOT run over Spindrift: process {} left no counters; {}",
                              outcome.rank->pid, cause));
    }
    if (!changes.empty()) tell(fmt::format("the job failed without using Spindrift: {}", cause));
  } else if (succeeded) {
    tell(
        "warning: no counters came back. Either nothing in this job used Spindrift, or its hosts do not "
        "share " +
        stats_folder.parent_path().string() +
        "; to be sure, set FI_SPINDRIFT_STATS_DIR to a folder that they share");
  }
  return {};
}

}  // namespace

Result<int> run_job(const RunOptions& options) {
  Job job{options.command, current_environment()};
  const JobFolder job_folder(job.environment);
  if (job_folder.path().empty()) return fail_with_errno("cannot make a folder in $HOME, $TMPDIR or /tmp");
  const Path stats_folder = settle_stats_folder(job, job_folder.path());
  if (const auto prepared = prepare_job(job, options.skip_checks); !prepared)
    return fail(prepared.error().message);
  if (options.dry_run) {
    print_job(job);
    return 0;
  }

  const CounterFiles counter_files(stats_folder);
  const auto outcome = supervise(job, stats_folder);
  if (!outcome) return fail(outcome.error().message);
  if (const std::vector<Path> files = counter_files.written(); !files.empty()) {
    if (options.stats) tell(summarize_counters(files));
  } else if (!list_folder(job_folder.path()).empty()) {  // the provider marks it when an endpoint is enabled
    if (options.stats)
      tell("the job used Spindrift, but its ranks left no counters, as when they are killed");
  } else if (!options.skip_checks) {
    if (const auto judged = judge_missing_counters(job, *outcome, stats_folder); !judged) {
      return fail(judged.error().message);
    }
  }
  return outcome->wait_status;
}

}  // namespace spindrift::cli
