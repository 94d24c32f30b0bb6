#include <CLI/App.hpp>
#include <memory>

#include "cli/bench/bench.h"
#include "cli/commands/commands.h"
#include "cli/sim/sim.h"
#include "sim/input/settings.h"

namespace spindrift::cli {
namespace {

void add_setting_flags(CLI::App& command, SimOptions& options) {
  for (const sim::SettingInfo& info : sim::setting_table()) {
    if (info.flag.empty()) continue;
    const std::size_t dot = info.key.find('.');
    const bool has_choices = mentions(info.form, "|");
    std::optional<std::string>& text = options.settings[std::string(info.key)];
    command
        .add_option_function<std::string>(
            std::string(info.flag), [&text](const std::string& given) { text = given; },
            (has_choices ? join(split(info.form, '|'), ", ") + ". " : "") + std::string(info.help))
        ->type_name(has_choices ? "WORD" : std::string(info.form))
        ->group(dot == std::string_view::npos ? "Study" : "[" + std::string(info.key.substr(0, dot)) + "]");
  }
}

struct MeasuredHosts {
  std::string path;
  std::string provider;
};

// The fit holds all that the kernel costs.
Result<> take_host_costs(const MeasuredHosts& measured, SimOptions& options) {
  if (measured.path.empty()) return {};
  return bench::read_host_costs(measured.path, measured.provider)
      .map([&](const bench::HostCostSettings& costs) {
        options.measured_hosts = {
            {"host.alpha", costs.alpha}, {"host.beta", costs.beta}, {"host.kernel", "off"}};
      });
}

}  // namespace

void add_sim_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<SimOptions>();
  CLI::App& command = *app.add_subcommand(
      "sim", "Simulate Spindrift, an EFA-like NIC, RoCEv2, InfiniBand and TCP, packet by packet");
  command.get_formatter()->column_width(38);
  command.add_option("scenario", options->scenario_path, "A TOML file, whose settings the flags override")
      ->type_name("FILE");
  command.add_flag("--json", options->json, "Print JSON in place of the table");
  command.add_option("--csv", options->csv_path, "Write a line for each flow")->type_name("FILE");
  command.add_option("--report", options->report_path, "Write an HTML page with plots")->type_name("FILE");
  command
      .add_option("--fault", options->faults, "As in kind=dead,share=1% or kind=stall,links=host3,at=50us")
      ->type_name("KEY=VALUE,...")
      ->allow_extra_args(false);
  command
      .add_option("--sweep", options->sweeps,
                  "Run with each value of a setting, as in link-speed=100G,400G; numbers alone are ranks")
      ->type_name("[FLAG=]LIST")
      ->allow_extra_args(false);
  command.add_flag("--list-points", options->list_points,
                   "List the runs (number, ranks, name, seed, swept values), and do none");
  command.add_option("--point", options->point, "Do only this run, as one task of a job array")
      ->type_name("N");
  command.add_option("-j,--jobs", options->threads, "Runs at a time (one on each core)")->type_name("N");
  add_setting_flags(command, *options);
  const auto measured = std::make_shared<MeasuredHosts>();
  CLI::Option* costs = command
                           .add_option("--host-costs", measured->path,
                                       "For spindrift and tcp: alpha and beta from `spindrift bench --json`, "
                                       "in place of the kernel's costs")
                           ->type_name("FILE")
                           ->group("[host]");
  command.add_option("--host-provider", measured->provider, "Whose fit to take from that file (spindrift)")
      ->type_name("NAME")
      ->group("[host]")
      ->needs(costs);
  command.footer(
      "Defaults are in parentheses. Values take units, as in 2MB, 64KiB, 1.5us and 400Gbps.\n\n"
      "Examples:\n"
      "  spindrift sim --workload incast --hosts 128 --ranks 49 --report incast.html\n"
      "  spindrift sim --topology tree.topo --traffic flows.cm --transport srd,roce --json\n"
      "  spindrift sim --workload all-reduce --size 20GB --hosts 64 --gpus-per-host 8 --link-speed 400G\n"
      "  spindrift sim --sweep oversubscription=1,2,4 --seeds 5\n"
      "  spindrift sim --workload ring --size 8MB --compute 2ms --sweep 4,16,64");
  command.callback([options, measured, &action] {
    action = [options, measured] {
      return take_host_costs(*measured, *options).and_then([&] { return run_simulations(*options); }).map([] {
        return 0;
      });
    };
  });
}

}  // namespace spindrift::cli
