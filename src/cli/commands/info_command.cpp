#include <CLI/App.hpp>
#include <memory>

#include "cli/commands/commands.h"
#include "cli/info/info.h"

namespace spindrift::cli {

void add_info_command(CLI::App& app, Action& action) {
  const auto as_json = std::make_shared<bool>(false);
  CLI::App& command =
      *app.add_subcommand("info", "Show this host's interfaces, rails, libraries and settings");
  command.add_flag("--json", *as_json, "Print JSON in place of the text");
  command.footer(
      "It reports and does not judge: `spindrift doctor` looks for faults.\n\n"
      "Examples:\n"
      "  spindrift info\n"
      "  FI_SPINDRIFT_IFACE=eth1 spindrift info --json");
  command.callback([as_json, &action] {
    action = [as_json] { return info::print_info(*as_json).map([] { return 0; }); };
  });
}

}  // namespace spindrift::cli
