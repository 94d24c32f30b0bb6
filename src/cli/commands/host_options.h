#pragma once

#include <CLI/App.hpp>
#include <string>

#include "cli/cluster/hosts.h"

// The flags of the commands that start agents on other hosts.
namespace spindrift::cli {

CLI::Option* add_ssh_option(CLI::App& command, std::string& ssh);
// Left out of the help: only the command itself gives it.
void add_agent_flag(CLI::App& command, bool& is_agent);

// Adds --hostfile and --slurm. They and `list`, the command's own --hosts, exclude each other.
void add_host_sources(CLI::App& command, CLI::Option* list, HostOptions& options);

}  // namespace spindrift::cli
