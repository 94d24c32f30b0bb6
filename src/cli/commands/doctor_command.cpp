#include <CLI/App.hpp>
#include <memory>

#include "cli/commands/commands.h"
#include "cli/commands/host_options.h"
#include "cli/doctor/doctor.h"

namespace spindrift::cli {
namespace {

// A number is a job's size, and anything else a list.
void read_hosts_flag(const std::string& text, doctor::Options& options) {
  constexpr unsigned kMostHosts = 1'000'000;
  if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) {
    options.cluster.list = text;
    return;
  }
  const unsigned long count = std::strtoul(text.c_str(), nullptr, 10);
  if (count < 1 || count > kMostHosts)
    throw CLI::ValidationError("--hosts",
                               "expected names, or a number from 1 to " + std::to_string(kMostHosts));
  options.job.hosts = static_cast<unsigned>(count);
}

void check_combination(const CLI::App& command, const doctor::Options& options) {
  const bool is_for_cluster = options.cluster.names_hosts();
  if (is_for_cluster && (options.listen || !options.peer.empty()))
    throw CLI::ExcludesError("a list of hosts", options.listen ? "--listen" : "HOST");
  if (options.all_pairs && !is_for_cluster) throw CLI::RequiresError("--all-pairs", "a list of hosts");
  for (const char* flag : {"--probes", "--ssh"}) {
    if (command.count(flag) != 0 && !is_for_cluster && options.peer.empty())
      throw CLI::RequiresError(flag, "HOST or a list of hosts");
  }
}

}  // namespace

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
      command.add_option("host", options->peer, "Also probe each path to this host")
          ->type_name("HOST")
          ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; });
  CLI::Option* const list =
      command
          .add_option_function<std::string>(
              "--hosts", [options](const std::string& text) { read_hosts_flag(text, *options); },
              "Check these hosts, and the paths between them; a number only sizes the job (16)")
          ->type_name("HOST,...");
  add_host_sources(command, list, options->cluster);
  command.add_flag("--all-pairs", options->all_pairs, "Probe every pair, even among more than 16 hosts");
  add_ssh_option(command, options->cluster.ssh);
  add_agent_flag(command, options->is_agent);
  command.add_flag("--listen", options->listen, "Also answer one probe of a host that has the token")
      ->excludes(host);
  add_number("--port", options->port, "PORT", 65535,
             "The listener's UDP port (7471 with --listen, or the first of FI_SPINDRIFT_PORTS)");
  add_number("--wait", options->wait_seconds, "SECONDS", 86400,
             "How long to wait for the other host (10; 2 with a list; 300 with --listen)");
  add_number("--probes", options->probes, "N", 1000, "Packets on each path, for loss and delay (50)");
  command.add_flag("--paths", options->list_paths, "List every path")->needs(host);
  add_number("--ranks-per-host", options->job.ranks_per_host, "N", 100'000,
             "Judge limits for this many ranks on each host (one for each CPU)");
  command.add_flag("--json", options->json, "Print JSON in place of the text");
  command.footer(
      "Run it as the job's user, with the job's environment. The exit status is 0 when it finds nothing,\n"
      "1 when a job would fail or a check could not be made, and 3 when there are only warnings.\n"
      "It starts its own agents through ssh or srun; with SPINDRIFT_TOKEN, it calls a --listen at HOST.\n\n"
      "Examples:\n"
      "  spindrift doctor --hosts node1,node2,node3\n"
      "  spindrift doctor --slurm\n"
      "  spindrift doctor node2 --paths");
  command.callback([options, &command, &action] {
    check_combination(command, *options);
    action = [options] { return doctor::examine(*options); };
  });
}

}  // namespace spindrift::cli
