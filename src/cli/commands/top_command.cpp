#include <memory>

#include "cli/commands/commands.h"
#include "cli/top/top.h"
#include "cli/top/view.h"

namespace spindrift::cli {

void add_top_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<top::Options>();
  CLI::App& command = *app.add_subcommand("top", "Watch this user's endpoints on this host while jobs run");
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
      ->check(CLI::IsMember(top::order_names()).description(""));
  CLI::Option* json =
      command.add_flag("--json", options->json, "Print every counter, and rates, as a line of JSON");
  command.add_flag("--prometheus", options->prometheus, "Print every counter in Prometheus's text format")
      ->excludes(json);
  command
      .add_option("--output", options->output_path,
                  "Replace this file with each reading, as JSON or for Prometheus")
      ->type_name("FILE");
  command.footer(
      "On a terminal the view is live: q quits, s sorts, j and k scroll. Otherwise it prints one reading.\n\n"
      "Examples:\n"
      "  spindrift top\n"
      "  spindrift top --json --count 10\n"
      "  spindrift top --prometheus --count 0 --interval 15 --output spindrift.prom");
  command.callback([options, &action] {
    if (!options->output_path.empty() && !options->json && !options->prometheus)
      throw CLI::RequiresError("--output", "--json or --prometheus");
    action = [options] { return top::watch_endpoints(*options).map([] { return 0; }); };
  });
}

}  // namespace spindrift::cli
