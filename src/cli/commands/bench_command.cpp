#include <memory>

#include "cli/bench/bench.h"
#include "cli/commands/commands.h"
#include "cli/commands/host_options.h"

namespace spindrift::cli {

void add_bench_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<bench::Options>();
  CLI::App& command =
      *app.add_subcommand("bench", "Measure latency, bandwidth and message rate, on one host or between two");
  const auto add = [&](const char* flag, std::string& value, const char* type, const std::string& help) {
    return command.add_option(flag, value, value.empty() ? help : help + " (" + value + ")")->type_name(type);
  };
  const std::vector<CLI::Option*> for_measuring{
      add("host", options->host, "HOST", "The other end; without it, two processes on this host's loopback"),
      add_ssh_option(command, options->ssh)->needs("host"),
      command
          .add_option_function<std::string>(
              "--provider", [options](const std::string& names) { options->providers = names; },
              "libfabric providers to compare (spindrift; with a host, also tcp)")
          ->type_name("NAME,..."),
      add("--op", options->operations, "WORD,...", "Messages, RMA writes and RMA reads"),
      add("--sizes", options->sizes, "SIZE,...", "Up to 256M; 8:1M doubles from 8 to 1M"),
      add("--time", options->time, "TIME", "For each figure"),
      add("--window", options->window, "N", "Operations under way, for bandwidth and rate"),
      add("--timeout", options->timeout, "TIME", "Give a provider up when one step is this late"),
      command.add_flag("--no-shm", options->no_shm, "Keep Spindrift on UDP within one host"),
      command.add_flag("--json", options->json, "Print JSON in place of the tables"),
      add("--csv", options->csv_path, "FILE", "Write a line for each provider, operation and size"),
      add("--report", options->report_path, "FILE", "Write an HTML page with plots")};
  add("--port", options->port, "N", "The listener's TCP port");
  CLI::Option* listen =
      command.add_flag("--listen", options->listen, "Serve one run of a host that has the token, then end");
  const std::vector<CLI::Option*> for_listening{
      add("--bind", options->bind_address, "ADDRESS", "Listen on this address only"),
      add("--wait", options->wait, "TIME", "Listen this long for the other host"),
      add("--time-limit", options->time_limit, "TIME", "Stop listening after this long, whatever goes on")};
  add_agent_flag(command, options->is_agent);
  command.footer(
      "Defaults are in parentheses. Times take ms or s.\n"
      "It starts the other end through ssh or srun; with SPINDRIFT_TOKEN, it calls a --listen there.\n\n"
      "Examples:\n"
      "  spindrift bench\n"
      "  spindrift bench node2 --report net.html");
  command.callback([=, &action] {
    for (const CLI::Option* option : options->listen ? for_measuring : for_listening) {
      if (option->count() == 0) continue;
      if (options->listen) throw CLI::ExcludesError(listen->get_name(), option->get_name());
      throw CLI::RequiresError(option->get_name(), listen->get_name());
    }
    action = [options] { return bench::run_benchmark(*options); };
  });
}

}  // namespace spindrift::cli
