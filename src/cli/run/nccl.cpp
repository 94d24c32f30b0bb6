#include "cli/run/nccl.h"

#include <fmt/format.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace spindrift::cli {
namespace {

constexpr const char* kNetworkVariable = "NCCL_NET";
constexpr const char* kPluginVariable = "NCCL_NET_PLUGIN";
constexpr const char* kLibraryPathVariable = "LD_LIBRARY_PATH";
constexpr const char* kPluginSuffix = "spindrift";  // NCCL looks for libnccl-net-SUFFIX.so

bool starts_pytorch(const Words& command) {
  return std::any_of(command.begin(), command.end(), [](const std::string& word) {
    return Path(word).filename() == "torchrun" || word == "torch.distributed.run" ||
           word == "torch.distributed.launch";
  });
}

bool is_name_of_plugin(const std::string& network) {
  const Words names = {"Spindrift", "AWS Libfabric", "Libfabric", "OFI"};
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return strcasecmp(name.c_str(), network.c_str()) == 0; });
}

void search_first(Job& job, const std::string& folder) {
  change_everywhere(job, kLibraryPathVariable,
                    [&](const std::string& path) { return path.empty() ? folder : folder + ":" + path; });
}

}  // namespace

Result<Words> select_nccl_plugin(Job& job, const Path& library_folder) {
  if (const std::string network = value_of(rank_environment(job), kNetworkVariable);
      !network.empty() && !is_name_of_plugin(network))
    return Words{fmt::format("keeping {}={}, so NCCL will not use Spindrift", kNetworkVariable, network)};
  const Path plugin = library_folder / "libnccl-net-spindrift.so";
  const bool is_pytorch = starts_pytorch(job.command);
  if (is_pytorch && access(plugin.c_str(), R_OK) != 0)
    return fail(
        fmt::format("the NCCL plugin {} is missing: build or install it with this command", plugin.string()));
  // NCCL takes a path only from 2.21. A name suits every release, but changes the library path of every
  // rank, which a job that may not use NCCL at all should be spared.
  const bool by_name = is_pytorch || value_of(rank_environment(job), kPluginVariable) == kPluginSuffix;
  if (by_name) search_first(job, library_folder / "spindrift-nccl");
  // Without the count, NCCL 2.27 to 2.29 lose the plugin when their first communicator ends.
  job.environment["NCCL_NET_PLUGIN_REF_COUNT"] = "1";

  const Environment wanted = {{kNetworkVariable, "Spindrift"},
                              {kPluginVariable, by_name ? kPluginSuffix : plugin.string()}};
  Words notes;
  const auto note = [&](const std::string& name, const std::string& given) {
    if (!given.empty() && given != wanted.at(name))
      notes.push_back(fmt::format("using {} in place of {}={}", wanted.at(name), name, given));
  };
  for (const auto& [name, value] : wanted) note(name, std::exchange(job.environment[name], value));
  for (const Assignment& assignment : find_assignments(job.command)) {
    if (!wanted.contains(assignment.name)) continue;
    note(assignment.name, assignment.value);
    rewrite(job.command, assignment, wanted.at(assignment.name));
  }
  return notes;
}

bool is_nccl_plugin_variable(const Job& job, const std::string& name) {
  if (name == kLibraryPathVariable) return value_of(job.environment, kPluginVariable) == kPluginSuffix;
  return name == kNetworkVariable || name.starts_with(kPluginVariable) || name.starts_with("OFI_NCCL_");
}

}  // namespace spindrift::cli
