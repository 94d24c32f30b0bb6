#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "cli/system/environment.h"

// Which hosts a command is for. Each function yields at least one, in the order given and without repeats.
namespace spindrift::cli {

// As the user gave them: at most one of the first three.
struct HostOptions {
  std::optional<std::string> list;
  std::optional<std::string> file;
  bool slurm = false;
  std::string ssh;  // a command that stands in for it

  bool names_hosts() const { return list || file || slurm; }
};

Result<Words> chosen_hosts(const HostOptions& options);

// With commas, Slurm's ranges as in "node[01-04,07]", and mpirun's counts as in "node1:4". Errors name
// `source`.
Result<Words> parse_hosts(std::string_view list, const std::string& source = "the list");
// Open MPI's, MPICH's or a plain one.
Result<Words> read_hostfile(const std::string& path);
Result<Words> allocated_hosts(const Environment& environment);

// Whether ssh would take it for a host, and not for an option.
bool is_host_name(std::string_view name);

// "a, b and 7 more".
std::string list_some(const Words& names);

}  // namespace spindrift::cli
