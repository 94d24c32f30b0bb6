#include "cli/run/run.h"

#include <fmt/format.h>

#include <cstdlib>

#include "cli/cluster/hosts.h"
#include "cli/run/counters.h"
#include "cli/run/forwarding.h"
#include "cli/run/missing_provider.h"
#include "cli/run/nccl.h"
#include "cli/run/open_mpi.h"
#include "cli/run/preflight.h"
#include "cli/run/selection.h"
#include "cli/run/supervisor.h"
#include "cli/system/process.h"
#include "io/clock.h"

namespace spindrift::cli {
namespace {

constexpr Nanos kLongestStartNs = 60 * kSecond;

// Where ranks leave their mark, and their counters for --stats, until the job has ended.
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

// Yields where counters will turn up. Ranks may start in any folder, so they all get one absolute path.
Path settle_folders(Job& job, const Path& job_folder, bool wants_stats) {
  job.environment[kRunVariable] = job_folder;
  job.environment.erase(kRunStatsVariable);
  const std::string given = value_of(rank_environment(job), kStatsVariable);
  if (given.empty()) {
    if (wants_stats) job.environment[kRunStatsVariable] = "1";
    return job_folder;
  }
  Path folder = std::filesystem::absolute(given);
  change_everywhere(job, kStatsVariable, [&](const std::string& /*given*/) { return folder.string(); });
  return folder;
}

Result<> prepare_job(Job& job, const Launcher& launcher, const Path& provider, bool skip_checks) {
  Words notes;
  const auto keep = [&](const Words& more) { notes.insert(notes.end(), more.begin(), more.end()); };
  Result<> selected =
      select_spindrift(job, launcher, provider.parent_path())
          .map(keep)
          .and_then([&] { return suit_open_mpi(job, launcher).map(keep); })
          .and_then([&] { return select_nccl_plugin(job, provider.parent_path().parent_path()).map(keep); })
          .and_then([&] { return check_settings(rank_environment(job)); });
  if (!selected) return selected;
  if (!skip_checks) {
    if (!launcher.obstacle.empty()) return fail(launcher.obstacle);
    if (auto loads = check_provider(provider); !loads) return loads;
  }
  for (const std::string& note : notes) tell(note);
  forward_settings(job, launcher);
  return {};
}

void print_job(const Job& job) {
  const Environment own = current_environment();
  for (const auto& [name, value] : job.environment) {
    if (value != value_of(own, name)) fmt::print("export {}={}\n", name, quoted_for_shell({value}));
  }
  fmt::print("{}\n", quoted_for_shell(job.command));
}

// No rank left a trace. That proves something only if one ran where we could see it.
Result<> judge_missing_traces(const Job& job, const Outcome& outcome, const Path& job_folder) {
  const bool succeeded = outcome.wait_status == 0;
  if (outcome.rank) {
    const Words changes = changed_selections(job.environment, outcome.rank->environment);
    const std::string cause = changes.empty()
                                  ? "either its MPI lacks libfabric support, or it never started MPI"
                                  : fmt::format("something that the job runs set {}", join(changes, " "));
    if (succeeded) {
      return fail(fmt::format("the job did NOT run over Spindrift: process {} opened no endpoint; {}",
                              outcome.rank->pid, cause));
    }
    if (!changes.empty()) tell(fmt::format("the job failed without using Spindrift: {}", cause));
  } else if (succeeded) {
    tell(fmt::format(
        "warning: no counters came back. Either nothing in this job used Spindrift, or its ranks cannot "
        "write "
        "to this host's {}; to be sure, set FI_SPINDRIFT_STATS_DIR to a folder that the hosts share",
        job_folder.parent_path().string()));
  }
  return {};
}

}  // namespace

Result<int> run_job(const RunOptions& options) {
  Job job{options.command, current_environment()};
  const JobFolder job_folder(job.environment);
  if (job_folder.path().empty()) return fail_with_errno("cannot make a folder in $HOME, $TMPDIR or /tmp");
  const Path stats_folder = settle_folders(job, job_folder.path(), options.stats);
  const auto provider = find_provider(own_executable());
  if (!provider) return fail(provider.error().message);
  const Launcher launcher = identify_launcher(job);
  if (const auto prepared = prepare_job(job, launcher, *provider, options.skip_checks); !prepared)
    return fail(prepared.error().message);
  if (options.dry_run) {
    print_job(job);
    return 0;
  }

  const CounterFiles counter_files(stats_folder);
  const Nanos started_at = io::now();
  const auto outcome = supervise(job, job_folder.path());
  if (!outcome) return fail(outcome.error().message);
  const bool failed_at_start =
      outcome->wait_status != 0 && !outcome->was_interrupted && io::now() - started_at < kLongestStartNs;
  if (failed_at_start && !options.skip_checks) {
    if (const Words hosts = hosts_without(*provider, {options.command, job.environment}, launcher);
        !hosts.empty()) {
      return fail(
          fmt::format("the provider {} is missing on {}: install Spindrift at the same path on every host, "
                      "or on a file system that they share",
                      provider->string(), list_some(hosts)));
    }
  }
  if (const std::vector<Path> files = counter_files.written(); !files.empty()) {
    if (options.stats) tell(summarize_counters(files));
  } else if (!list_folder(job_folder.path()).empty()) {  // the provider marks it when an endpoint is enabled
    if (options.stats)
      tell("the job used Spindrift, but its ranks left no counters, as when they are killed");
  } else if (!options.skip_checks) {
    if (const auto judged = judge_missing_traces(job, *outcome, job_folder.path()); !judged) {
      return fail(judged.error().message);
    }
  }
  return outcome->wait_status;
}

}  // namespace spindrift::cli
