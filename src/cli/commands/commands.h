#pragma once

#include <CLI/App.hpp>
#include <functional>

#include "base/result.h"
#include "cli/system/text.h"

namespace spindrift::cli {

// What the chosen subcommand does; it yields the exit status.
using Action = std::function<Result<int>()>;

// Each adds its subcommands, and the one that is parsed sets `action`.
void add_run_command(CLI::App& app, Action& action);
void add_info_command(CLI::App& app, Action& action);
void add_doctor_command(CLI::App& app, Action& action);
void add_bench_command(CLI::App& app, Action& action);
void add_top_command(CLI::App& app, Action& action);
void add_keygen_command(CLI::App& app, Action& action);
void add_lab_commands(CLI::App& app, Action& action);
void add_sim_command(CLI::App& app, Action& action);

// What this program does when it is called by the name `ssh`, through a lab's link.
Result<int> act_as_lab_ssh(const Words& command);

}  // namespace spindrift::cli
