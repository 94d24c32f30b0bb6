#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands/commands.h"
#include "cli/commands/host_options.h"
#include "cli/top/top.h"
#include "cli/top/view.h"

namespace spindrift::cli {

void add_top_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<top::Options>();
  CLI::App& command =
      *app.add_subcommand("top", "Watch this user's endpoints while jobs run, on this host or on many");
  command.add_option("-d,--interval", options->interval_s, "Between readings, from 0.1 to 3600 (1)")
      ->type_name("SECONDS")
      ->check(CLI::Validator(
          [](const std::string& text) {
            const double seconds = std::atof(text.c_str());
            return seconds >= 0.1 && seconds <= 3600 ? "" : "expected 0.1 to 3600 seconds";
          },
          ""));
  command.add_option("-n,--count", options->count, "Print this many readings; 0 for no end")->type_name("N");
  command.add_option("-p,--pid", options->pids, "Only these processes")->type_name("PID,...")->delimiter(',');
  command.add_option("--sort", options->order, "By " + join(top::order_names(), ", ") + " (pid)")
      ->type_name("WORD")
      // The counter's name, which scripts pass.
      ->transform([](const std::string& word) { return word == "repairs" ? "retransmissions" : word; })
      ->check(CLI::IsMember(top::order_names()).description(""));
  CLI::Option* json =
      command.add_flag("--json", options->json, "Print every counter, and rates, as a line of JSON");
  command.add_flag("--prometheus", options->prometheus, "Print every counter in Prometheus's text format")
      ->excludes(json);
  command
      .add_option("--output", options->output_path,
                  "Replace this file with each reading, as JSON or for Prometheus")
      ->type_name("FILE");
  CLI::Option* const list =
      command
          .add_option_function<std::string>(
              "--hosts", [options](const std::string& text) { options->cluster.list = text; },
              "Watch these hosts, through ssh or srun")
          ->type_name("HOST,...");
  add_host_sources(command, list, options->cluster);
  add_ssh_option(command, options->cluster.ssh);
  add_agent_flag(command, options->is_agent);
  command.footer(
      "On a terminal the view is live: q quits, s sorts, j and k scroll. Otherwise it prints one reading.\n\n"
      "Examples:\n"
      "  spindrift top\n"
      "  spindrift top --hosts node1,node2\n"
      "  spindrift top --json --count 10\n"
      "  spindrift top --prometheus --count 0 --interval 15 --output spindrift.prom");
  command.callback([options, &action] {
    if (!options->output_path.empty() && !options->json && !options->prometheus)
      throw CLI::RequiresError("--output", "--json or --prometheus");
    if (options->cluster.names_hosts() && (options->prometheus || !options->pids.empty()))
      throw CLI::ExcludesError("a list of hosts", options->prometheus ? "--prometheus" : "--pid");
    if (!options->cluster.ssh.empty() && !options->cluster.names_hosts())
      throw CLI::RequiresError("--ssh", "a list of hosts");
    action = [options] { return top::watch_endpoints(*options).map([] { return 0; }); };
  });
}

}  // namespace spindrift::cli
