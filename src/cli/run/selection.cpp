#include "cli/run/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "openmpi/route.h"

namespace spindrift::cli {
namespace {

constexpr const char* kPathVariable = "FI_PROVIDER_PATH";

// What a variable's value becomes; nothing when it rules Spindrift out.
using Settled = std::optional<std::string>;

struct Selection {
  const char* name;
  const char* value;  // null for a list of providers
  Settled (*settle)(const std::string& given, const std::string& ours);
  bool only_if_given = false;  // since it names one provider, and would then rule out the other name
};

// Open MPI and libfabric share a syntax: "a,b" allows these alone, "^a,b" all but these.
bool list_allows(std::string_view list, std::string_view item) {
  if (list.starts_with('^')) return !contains(split(list.substr(1), ','), item);
  return list.empty() || contains(split(list, ','), item);
}

Settled narrow(const std::string& given, const std::string& ours) {
  return list_allows(given, ours) ? Settled(ours) : std::nullopt;
}

Settled narrow_provider(const std::string& given, const std::string& ours) {
  const bool names_efa = !given.starts_with('^') && list_allows(given, "efa");
  return names_efa || list_allows(given, "spindrift") ? Settled(ours) : std::nullopt;
}

// Only a list that leaves no choice asks for pml/cm by name.
Settled narrow_pml(const std::string& given, const std::string& ours) {
  if (!list_allows(given, "cm")) return std::nullopt;
  return given == ours || list_allows(given, "ob1") ? ours : "cm";
}

Settled replace_any(const std::string& /*given*/, const std::string& ours) { return ours; }

Settled keep_any(const std::string& given, const std::string& /*ours*/) { return given; }

Settled keep_without_ucx(const std::string& given, const std::string& ours) {
  if (!list_allows(given, "ucx")) return given;
  return given == "ucx" ? std::nullopt : Settled(ours);
}

Settled keep_with_ofi(const std::string& given, const std::string& /*ours*/) {
  return given.ends_with("ofi") ? Settled(given) : std::nullopt;
}

constexpr std::array<Selection, 13> kSelections = {{
    {"FI_PROVIDER", nullptr, narrow_provider},
    {"OMPI_MCA_pml", openmpi::kDefaultPml, narrow_pml},
    {"OMPI_MCA_mtl", "ofi", narrow},
    // Three names of one parameter, of which each release knows some.
    {"OMPI_MCA_opal_common_ofi_provider_include", nullptr, narrow_provider},
    {"OMPI_MCA_mtl_ofi_provider_include", nullptr, narrow_provider},
    {"OMPI_MCA_btl_ofi_provider_include", nullptr, narrow_provider},
    // Windows would take TCP or UCX if they were left in.
    {"OMPI_MCA_btl", openmpi::kDefaultBtls, replace_any},
    {"OMPI_MCA_osc", openmpi::kDefaultOscs, keep_without_ucx},
    // With these atomics btl/ofi takes every integer for unsigned, so MPI_MIN and MPI_MAX go wrong.
    {"OMPI_MCA_osc_rdma_acc_use_amo", "0", keep_any},
    {"MPIR_CVAR_CH4_NETMOD", "ofi", narrow},
    {"I_MPI_FABRICS", "shm:ofi", keep_with_ofi},
    {"I_MPI_OFI_PROVIDER", "spindrift", narrow_provider, true},
    {"SHMEM_OFI_PROVIDER", "spindrift", narrow_provider, true},
}};

const Selection* find_selection(const std::string& name) {
  const auto* const found = std::find_if(kSelections.begin(), kSelections.end(),
                                         [&](const Selection& selection) { return selection.name == name; });
  return found == kSelections.end() ? nullptr : found;
}

std::string with_folders_first(const std::string& path, const Words& ours) {
  // A leading '@' tells libfabric to prefer providers in the order found.
  const std::size_t marks = path.starts_with('@') ? 1 : 0;
  Words folders = split(path.substr(marks), ':');
  std::erase_if(folders, [&](const std::string& folder) { return contains(ours, folder); });
  folders.insert(folders.begin(), ours.begin(), ours.end());
  return path.substr(0, marks) + join(folders, ":");
}

}  // namespace

Result<Words> select_spindrift(Job& job, const Launcher& launcher, const std::string& provider_folder) {
  // With the library in this folder, "efa" is Spindrift too. Without it, that name would let a real EFA in.
  const std::string alias_folder = provider_folder + "/efa";
  const bool has_alias = std::filesystem::exists(alias_folder + "/libspindrift-efa-fi.so");
  const Words folders = has_alias ? Words{provider_folder, alias_folder} : Words{provider_folder};
  const std::string providers = has_alias ? "spindrift,efa" : "spindrift";
  const auto ours = [&](const Selection& selection) { return selection.value ? selection.value : providers; };
  // Our defaults for Open MPI stand for whatever suits the release.
  const auto shown = [&](const std::string& value) -> std::string {
    if (value == openmpi::kDefaultPml || value == openmpi::kDefaultBtls) return "Spindrift";
    return value == providers ? "spindrift" : value;
  };
  Words notes;
  const auto note_change = [&](const std::string& spelling, const std::string& given,
                               const std::string& settled) {
    if (shown(given) != shown(settled))
      notes.push_back(fmt::format("using {} in place of {}", shown(settled), spelling));
  };

  job.environment[kPathVariable] = with_folders_first(job.environment[kPathVariable], folders);
  for (const Selection& selection : kSelections) {
    if (selection.only_if_given && !job.environment.contains(selection.name)) continue;
    std::string& value = job.environment[selection.name];
    const std::string settled =
        value.empty() ? ours(selection) : selection.settle(value, ours(selection)).value_or(ours(selection));
    if (!value.empty()) note_change(fmt::format("{}={}", selection.name, value), value, settled);
    value = settled;
  }

  for (const Assignment& assignment : find_assignments(job.command)) {
    if (assignment.name == kPathVariable) {
      rewrite(job.command, assignment, with_folders_first(assignment.value, folders));
    } else if (const Selection* selection = find_selection(assignment.name)) {
      const bool takes_ob1 = launcher.kind == LauncherKind::kOpenMpi4 || launcher.loads_our_btl;
      const bool is_met =
          takes_ob1 && assignment.name == "OMPI_MCA_pml" && list_allows(assignment.value, "ob1");
      const Settled settled =
          is_met ? ours(*selection) : selection->settle(assignment.value, ours(*selection));
      if (!settled)
        return fail(fmt::format("'{}' would keep the job off Spindrift: remove it", assignment.spelling));
      if (!is_met) note_change(assignment.spelling, assignment.value, *settled);
      rewrite(job.command, assignment, *settled);
      job.environment[assignment.name] = *settled;
    }
  }
  return notes;
}

bool is_selection_variable(const std::string& name) { return find_selection(name) != nullptr; }

Words changed_selections(const Environment& given, const Environment& rank) {
  Words changes;
  for (const auto& [name, value] : rank) {
    if ((name == kPathVariable || is_selection_variable(name)) && value != value_of(given, name)) {
      changes.push_back(fmt::format("{}={}", name, value));
    }
  }
  return changes;
}

}  // namespace spindrift::cli
