#include "cli/run/rank_watch.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

std::vector<pid_t> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : all_processes()) {
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const std::string stat = read_file(process_folder(pid) / "stat").value_or("");
    const Words fields = split(stat.substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 1) children.emplace(std::atoi(fields[1].c_str()), pid);
  }
  std::vector<pid_t> family{ancestor};
  for (std::size_t next = 0; next < family.size(); ++next) {
    while (const auto child = children.extract(family[next])) family.push_back(child.mapped());
  }
  return {family.begin() + 1, family.end()};
}

bool is_started_as_rank(const Environment& environment) {
  return environment.contains("PMIX_RANK") || environment.contains("PMI_RANK") ||
         environment.contains("PMI_ID");
}

bool has_parallel_library(pid_t pid) {
  const std::string maps = read_file(process_folder(pid) / "maps").value_or("");
  return std::ranges::any_of(Words{"/libmpi.so", "/libmpi_", "/libmpich", "/libsma.so", "/liboshmem"},
                             [&](const std::string& library) { return mentions(maps, library); });
}

}  // namespace

std::optional<LocalRank> find_local_rank(const Path& job_folder) {
  for (const pid_t pid : descendants_of(getpid())) {
    const Environment environment =
        parse_environment(split(read_file(process_folder(pid) / "environ").value_or(""), '\0'));
    if (!is_started_as_rank(environment) || !has_parallel_library(pid)) continue;
    std::error_code error;
    const Path its_view = process_folder(pid) / "root" / job_folder.relative_path();
    if (std::filesystem::equivalent(job_folder, its_view, error) && access(its_view.c_str(), W_OK) == 0)
      return LocalRank{pid, environment};
  }
  return std::nullopt;
}

}  // namespace spindrift::cli
