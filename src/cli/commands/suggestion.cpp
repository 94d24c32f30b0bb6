#include "cli/commands/suggestion.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/edit_distance.h"
#include "cli/system/text.h"

namespace spindrift::cli {
namespace {

Words names_within(const CLI::App& command) {
  Words names;
  for (const CLI::App* below : command.get_subcommands({})) names.push_back(below->get_name());
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;  // hidden
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

// A name that begins with the typed word, or that it begins with, counts as one slip away.
std::size_t slips_between(const std::string& typed, const std::string& name) {
  const bool is_shortened = typed.size() > 2 && (name.starts_with(typed) || typed.starts_with(name));
  const bool is_shuffled = std::ranges::is_permutation(typed, name);
  return is_shortened || is_shuffled ? 1 : edit_distance(typed, name);
}

}  // namespace

std::string suggest_correction(const CLI::App& app) {
  const CLI::App* command = &app;
  while (command->remaining().empty() && !command->get_subcommands().empty())
    command = command->get_subcommands().front();
  const Words unknown = command->remaining();
  const Words names = names_within(*command);
  if (unknown.empty() || names.empty()) return "";
  const std::string typed = unknown.front().substr(0, unknown.front().find('='));
  const auto slips = [&](const std::string& name) { return slips_between(typed, name); };
  const std::string nearest = std::ranges::min(names, {}, slips);
  const std::size_t most_slips = typed.size() > 4 ? 2 : 1;
  if (nearest == typed || slips(nearest) > most_slips) return "";
  return fmt::format("'{}' is unknown; did you mean '{}'?", typed, nearest);
}

}  // namespace spindrift::cli
