#include "cli/commands/host_options.h"

namespace spindrift::cli {

CLI::Option* add_ssh_option(CLI::App& command, std::string& ssh) {
  return command.add_option("--ssh", ssh, "Reach other hosts with this, in place of ssh or srun")
      ->type_name("COMMAND");
}

void add_agent_flag(CLI::App& command, bool& is_agent) { command.add_flag("--agent", is_agent)->group(""); }

void add_host_sources(CLI::App& command, CLI::Option* list, HostOptions& options) {
  CLI::Option* const file =
      command
          .add_option_function<std::string>(
              "--hostfile", [&options](const std::string& path) { options.file = path; },
              "The hosts of this file, as for mpirun")
          ->type_name("FILE");
  file->excludes(list);
  command.add_flag("--slurm", options.slurm, "The hosts of this Slurm allocation")->excludes(list, file);
}

}  // namespace spindrift::cli
