#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "cli/system/environment.h"

// Which hosts a command is for. Each function yields at least one, in the order given and without repeats.
namespace spindrift::cli {

// As the user gave them: at most one of the first three.
struct HostOptions {
  std::string list;
  std::string file;
  bool slurm = false;
  std::string shell;  // stands in for ssh

  bool names_hosts() const { return !list.empty() || !file.empty() || slurm; }
};

Result<Words> chosen_hosts(const HostOptions& options);

// With commas, Slurm's ranges as in "node[01-04,07]", and mpirun's counts as in "node1:4".
Result<Words> parse_hosts(std::string_view list);
// Open MPI's, MPICH's or a plain one: a line starts with a host, and '#' starts a comment.
Result<Words> read_hostfile(const std::string& path);
Result<Words> allocated_hosts(const Environment& environment);

// "a, b and 7 more".
std::string list_some(const Words& hosts);

}  // namespace spindrift::cli
