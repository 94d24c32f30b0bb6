#include <CLI/App.hpp>
#include <memory>

#include "cli/commands/commands.h"
#include "cli/doctor/doctor.h"

namespace spindrift::cli {

void add_doctor_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<doctor::Options>();
  CLI::App& command =
      *app.add_subcommand("doctor", "Find what would make a job fail or crawl, and print the cure");
  const auto add_number = [&](const char* flag, unsigned& value, const char* type, unsigned most,
                              const char* help) {
    return command.add_option(flag, value, help)
        ->type_name(type)
        ->check(CLI::Range(1U, most).description(""));
  };
  CLI::Option* const host =
      command.add_option("host", options->peer, "Also probe each path to this host, where --listen runs")
          ->type_name("HOST")
          ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; });
  command.add_flag("--listen", options->listen, "Also answer the probe of one other host, and then end")
      ->excludes(host);
  add_number("--port", options->port, "PORT", 65535,
             "The listener's UDP port (7471, or the first of FI_SPINDRIFT_PORTS)");
  add_number("--wait", options->wait_seconds, "SECONDS", 86400,
             "How long to wait for the other host (10; 300 with --listen)");
  add_number("--probes", options->probes, "N", 1000, "Packets on each path, for loss and delay (50)")
      ->needs(host);
  command.add_flag("--paths", options->list_paths, "List every path")->needs(host);
  add_number("--hosts", options->job.hosts, "N", 1'000'000, "Judge limits for a job on this many hosts (16)");
  add_number("--ranks-per-host", options->job.ranks_per_host, "N", 100'000,
             "And with this many ranks on each (one for each CPU)");
  command.add_flag("--json", options->json, "Print JSON in place of the text");
  command.footer(
      "Run it as the job's user, with the job's environment. The exit status is 0 when it finds nothing,\n"
      "1 when a job would fail or a check could not be made, and 3 when there are only warnings.\n\n"
      "Examples:\n"
      "  spindrift doctor --hosts 64\n"
      "  spindrift doctor --listen      # on node2\n"
      "  spindrift doctor node2         # on node1");
  command.callback([options, &action] { action = [options] { return doctor::examine(*options); }; });
}

}  // namespace spindrift::cli
