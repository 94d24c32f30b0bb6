#include <CLI/App.hpp>
#include <memory>

#include "cli/commands/commands.h"
#include "cli/run/run.h"
#include "cli/run/supervisor.h"

namespace spindrift::cli {
namespace {

// As for env and timeout: apart from any status that the job is likely to give.
constexpr int kRunFailureStatus = 125;

}  // namespace

void add_run_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& run = *app.add_subcommand("run", "Run an MPI or OpenSHMEM job over Spindrift");
  run.add_flag("--stats", options->stats, "Print a summary of the job's counters when it ends");
  run.add_flag("--dry-run", options->dry_run, "Print the variables and the command, and run nothing");
  run.add_flag("--no-checks", options->skip_checks,
               "Trust that the provider loads and that the job's MPI uses it");
  run.add_option("command", options->command, "A launcher, a script or a program, with its arguments")
      ->required();
  run.positionals_at_end();
  run.footer(
      "The exit status is the job's, or 125 when the job could not use Spindrift.\n\n"
      "Examples:\n"
      "  spindrift run --stats -- mpirun -n 8 -H node1:4,node2:4 ./solver\n"
      "  FI_SPINDRIFT_IFACE=eth1 spindrift run -- srun --mpi=pmix ./solver");
  run.callback([options, &action] {
    action = [options] {
      const Result<int> wait_status = run_job(*options);
      if (wait_status) return end_like(*wait_status);
      tell(wait_status.error().message);
      return kRunFailureStatus;
    };
  });
}

}  // namespace spindrift::cli
