#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <cstdio>
#include <exception>
#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/suggestion.h"
#include "cli/system/files.h"

namespace spindrift::cli {
namespace {

constexpr int kUsageStatus = 2;

Result<int> dispatch(int argc, char** argv) {
  if (argc > 0 && Path(argv[0]).filename() == "ssh") return act_as_lab_ssh({argv, argv + argc});

  CLI::App app("Spindrift: a multipath reliable-datagram transport for MPI on any Ethernet", "spindrift");
  app.set_version_flag("--version", "spindrift " SPINDRIFT_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  spindrift run --stats -- mpirun -n 4 ./solver");
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    const std::string suggestion = suggest_correction(*failed);
    return "spindrift: " + (suggestion.empty() ? error.what() : suggestion) + " (see --help)\n";
  });
  Action action;
  add_run_command(app, action);
  add_info_command(app, action);
  add_doctor_command(app, action);
  add_bench_command(app, action);
  add_top_command(app, action);
  add_keygen_command(app, action);
  add_lab_commands(app, action);
  add_sim_command(app, action);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  if (action) return action();
  std::cerr << app.help();
  return kUsageStatus;
}

}  // namespace
}  // namespace spindrift::cli

int main(int argc, char** argv) {
  // Whoever started us may have had it ignored, which would lose our children's statuses.
  std::signal(SIGCHLD, SIG_DFL);
  try {
    const auto status = spindrift::cli::dispatch(argc, argv);
    const bool printed = std::cout.flush() && std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    if (status && printed) return *status;
    spindrift::cli::tell(status ? "cannot write to standard output" : status.error().message);
  } catch (const std::exception& error) {
    spindrift::cli::tell(error.what());
  }
  return 1;
}
