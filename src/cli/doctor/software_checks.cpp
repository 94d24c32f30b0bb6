#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "cli/doctor/local_checks.h"
#include "cli/run/preflight.h"

namespace spindrift::cli::doctor {
namespace {

const info::Mpi* default_mpi(const info::Software& software) {
  const auto found = std::ranges::find_if(software.mpis, &info::Mpi::is_default);
  return found == software.mpis.end() ? nullptr : &*found;
}

void explain_refusal(const Path& provider, const info::InstalledLibfabric& libfabric, Check& check) {
  if (const Result<> loads = check_provider(provider); !loads) {
    check.fail("provider-unloadable", loads.error().message,
               "install what the loader names, or a build of Spindrift for this system; `ldd -r " +
                   provider.string() + "` lists all that it lacks");
    return;
  }
  check.fail(
      "provider-refused",
      fmt::format("the provider loads, but {} does not offer it", libfabric.path.string()),
      fmt::format("use a libfabric that loads outside providers; this gives its reason: FI_LOG_LEVEL=info "
                  "FI_PROVIDER_PATH={} fi_info -p spindrift",
                  provider.parent_path().string()));
}

// The setting that a name with a damaged prefix stands for, as in SPINDRIFT_IFACE or fi_spindrfit_paths.
std::optional<std::string_view> setting_behind(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  for (const runtime::SettingSpec& spec : runtime::setting_specs()) {
    if (!spec.name.starts_with(runtime::kSettingPrefix)) continue;
    const std::string_view tail = spec.name.substr(runtime::kSettingPrefix.size() - 1);
    if (!name.ends_with(tail)) continue;
    const std::string head = name.substr(0, name.size() - tail.size());
    if (head.size() <= runtime::kSettingPrefix.size() + 1 &&
        (mentions(head, "SPIND") || mentions(head, "DRIFT")))
      return spec.name;
  }
  return std::nullopt;
}

}  // namespace

Check check_libfabric(const info::Software& software) {
  Check check{.name = "provider"};
  const info::Mpi* const mpi = default_mpi(software);
  const Result<info::InstalledLibfabric> libfabric =
      mpi != nullptr && mpi->own_libfabric ? *mpi->own_libfabric : software.libfabric;
  if (!software.provider) {
    check.fail("provider-missing", software.provider.error().message,
               "install all of Spindrift under one prefix, and run the command from there");
  }
  if (!libfabric) {
    check.fail("libfabric-missing", "libfabric does not load: " + libfabric.error().message,
               "install libfabric 1.17 or later (the package libfabric1 or libfabric), or add its folder to "
               "LD_LIBRARY_PATH");
  } else if (!libfabric->is_supported()) {
    check.fail("libfabric-old",
               fmt::format("{} is libfabric {}", libfabric->path.string(), libfabric->version()),
               "put the folder of libfabric 1.17 or later first in LD_LIBRARY_PATH");
  } else if (libfabric->offers_spindrift) {
    check.summary = fmt::format("libfabric {} offers {}", libfabric->version(), software.provider->string());
  } else if (software.provider) {
    explain_refusal(*software.provider, *libfabric, check);
  }
  if (software.provider_is_unoptimised) {
    check.warn("unoptimised-build",
               software.provider->string() + " was compiled without optimisation, and is many times slower",
               "build it with `cmake --preset release`, or with -DCMAKE_BUILD_TYPE=Release");
  }
  return check;
}

Check check_mpi(const info::Software& software) {
  const info::Mpi* const mpi = default_mpi(software);
  if (mpi == nullptr) return {.name = "mpi", .summary = "no mpirun on the search path"};
  Check check{.name = "mpi", .summary = fmt::format("{}, {}", mpi->name, mpi->launcher.string())};
  if (mpi->obstacle.empty()) return check;
  std::string cure = "put such an MPI first in PATH, and build the program with it";
  for (const info::Mpi& other : software.mpis) {
    if (other.obstacle.empty())
      cure += fmt::format("; this host has {}, {}", other.name, other.launcher.string());
  }
  check.fail("mpi-without-ofi", mpi->obstacle, cure);
  return check;
}

Check check_nccl(const info::Software& software) {
  if (!software.nccl) return {.name = "nccl", .summary = "not found; only GPU jobs need it"};
  Check check{.name = "nccl",
              .summary = fmt::format("{}, {}", software.nccl->version(), software.nccl->path.string())};
  if (!software.nccl->is_supported()) {
    check.warn("nccl-old", fmt::format("NCCL {} cannot load the plugin", software.nccl->version()),
               "use NCCL 2.13 or later; MPI jobs are not affected");
  }
  if (software.provider && !software.nccl_plugin) {
    const Path folder = software.provider->parent_path().parent_path();
    check.warn("nccl-plugin-missing",
               fmt::format("NCCL is installed, but {} lacks libnccl-net-spindrift.so", folder.string()),
               "build and install all of Spindrift; MPI jobs are not affected");
  }
  return check;
}

Check check_environment(const info::Host& host) {
  Words given;
  Check check{.name = "settings"};
  for (const info::Setting& setting : host.settings) {
    if (setting.given) given.push_back(fmt::format("{}={}", setting.spec.name, *setting.given));
    if (!setting.mistake.empty())
      check.fail("bad-setting", setting.mistake, fmt::format("correct {}, or unset it", setting.spec.name));
  }
  check.summary = given.empty() ? "all at their defaults" : join(given, " ");

  const char* const rename = "rename it; `spindrift info` lists the settings";
  for (const std::string& line : host.unknown_settings) check.warn("misspelt-setting", line, rename);
  for (const auto& [name, value] : host.environment) {
    if (const auto meant = setting_behind(name); meant && !name.starts_with(runtime::kSettingPrefix))
      check.warn("misspelt-setting", fmt::format("nothing reads {}; did you mean {}?", name, *meant), rename);
  }
  for (const auto& [theirs, ours] : {std::pair("FI_EFA_IFACE", "FI_SPINDRIFT_IFACE"),
                                     std::pair("FI_EFA_ENABLE_SHM_TRANSFER", "FI_SPINDRIFT_SHM")}) {
    if (host.environment.contains(theirs) && !host.environment.contains(ours))
      check.warn("efa-setting", fmt::format("{} is for EFA, and is ignored", theirs),
                 fmt::format("set {} in its place", ours));
  }
  return check;
}

}  // namespace spindrift::cli::doctor
