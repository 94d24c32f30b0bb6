#include "cli/info/software.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <set>

#include "base/build_mark.h"
#include "cli/run/launcher.h"
#include "cli/run/preflight.h"
#include "cli/system/process.h"

namespace spindrift::cli::info {
namespace {

// Where Red Hat's packages and AWS's installer put an MPI, off the search path.
constexpr const char* kUsualMpiFolders =
    "/usr/lib64/openmpi/bin:/usr/lib64/mpich/bin:/opt/amazon/openmpi/bin:/opt/amazon/openmpi5/bin";

bool is_present(const Path& path) { return access(path.c_str(), F_OK) == 0; }

// What `examine` prints as NAME=VALUE lines, and "path". It gets the library and the symbol.
Result<Environment> examine_library(const Path& name, const char* symbol,
                                    const std::function<void(void* library, void* address)>& examine) {
  const auto printed = capture([&] {
    void* const library = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL);
    void* const address = library == nullptr ? nullptr : dlsym(library, symbol);
    if (address == nullptr) {
      std::puts(dlerror());
      return 1;
    }
    if (Dl_info origin{}; dladdr(address, &origin) != 0) fmt::print("\npath={}\n", origin.dli_fname);
    examine(library, address);
    return 0;
  });
  return printed.map([](const std::string& text) { return parse_environment(split(text, '\n')); });
}

unsigned version_among(const Environment& answers) {
  return static_cast<unsigned>(std::strtoul(value_of(answers, "version").c_str(), nullptr, 10));
}

Result<InstalledLibfabric> examine_libfabric(const Path& name, const Result<Path>& provider) {
  const auto answers = examine_library(name, "fi_version", [&](void* library, void* fi_version) {
    const std::uint32_t version = reinterpret_cast<std::uint32_t (*)()>(fi_version)();
    fmt::print("version={}\n", version);
    using GetInfo = int (*)(std::uint32_t, const char*, const char*, std::uint64_t, const void*, void**);
    const auto fi_getinfo = reinterpret_cast<GetInfo>(dlsym(library, "fi_getinfo"));
    if (!provider || fi_getinfo == nullptr) return;
    // Without the user's settings, whose faults are another matter.
    replace_environment({{"FI_PROVIDER", "spindrift"}, {"FI_PROVIDER_PATH", provider->parent_path()}});
    if (void* offers = nullptr; fi_getinfo(version, nullptr, nullptr, 0, nullptr, &offers) == 0)
      fmt::print("\noffers=yes\n");
  });
  return answers.map([](const Environment& found) {
    return InstalledLibfabric{.path = value_of(found, "path"),
                              .major = version_among(found) >> 16,
                              .minor = version_among(found) & 0xffff,
                              .offers_spindrift = found.contains("offers")};
  });
}

// The first word that starts with a digit, after `label`.
std::string version_after(std::string text, std::string_view label) {
  text.erase(0, text.find(label));
  text.erase(0, text.find_first_of("0123456789"));
  return text.substr(0, text.find_first_of(" \t\n"));
}

std::string name_of_mpi(const Path& launcher, LauncherKind kind) {
  if (kind == LauncherKind::kUnknown) return "unknown MPI";
  const std::string text = capture_command({launcher, "--version"}).value_or("");
  if (kind != LauncherKind::kHydra) return "Open MPI " + version_after(text, ")");
  return (mentions(text, "HYDRA") ? "MPICH " : "Intel MPI ") + version_after(text, "Version");
}

Mpi examine_mpi(const Path& launcher, const Environment& environment, const Result<Path>& provider) {
  const Launcher identity = identify_launcher({{launcher}, environment});
  Mpi mpi{.launcher = launcher, .name = name_of_mpi(launcher, identity.kind), .obstacle = identity.obstacle};
  const Path prefix = std::filesystem::canonical(launcher).parent_path().parent_path();
  if (const Path library = prefix / "lib/libfabric.so.1"; is_present(library)) {
    if (auto found = examine_libfabric(library, provider)) mpi.own_libfabric = *found;
  }
  return mpi;
}

std::vector<Mpi> find_mpis(const Environment& environment, const Result<Path>& provider) {
  const std::string search_path = value_of(environment, "PATH");
  std::vector<Mpi> mpis;
  std::set<Path> seen;
  const auto add = [&](const std::optional<Path>& launcher) {
    if (launcher && seen.insert(std::filesystem::canonical(*launcher)).second)
      mpis.push_back(examine_mpi(*launcher, environment, provider));
  };
  add(find_program("mpirun", search_path));
  if (!mpis.empty()) mpis.front().is_default = true;
  for (const std::string& folder : split(search_path + ":" + kUsualMpiFolders, ':')) {
    for (const char* name : {"mpirun", "mpirun.openmpi", "mpirun.mpich"}) add(find_program(name, folder));
  }
  return mpis;
}

// That of a conda or Python environment on the search path, which is what PyTorch uses; else the loader's.
std::optional<Nccl> find_nccl(const Environment& environment) {
  std::vector<Path> candidates;
  for (const std::string& folder : split(value_of(environment, "PATH"), ':')) {
    for (const Path& entry : list_folder(Path(folder).parent_path() / "lib")) {
      const Path by_pip = entry / "site-packages/nvidia/nccl/lib/libnccl.so.2";
      if (entry.filename() == "libnccl.so.2") candidates.push_back(entry);
      if (entry.filename().string().starts_with("python") && is_present(by_pip)) candidates.push_back(by_pip);
    }
  }
  candidates.emplace_back("libnccl.so.2");
  for (const Path& candidate : candidates) {
    const auto answers =
        examine_library(candidate, "ncclGetVersion", [](void* /*library*/, void* get_version) {
          int version = 0;
          reinterpret_cast<int (*)(int*)>(get_version)(&version);
          fmt::print("version={}\n", version);
        });
    if (!answers) continue;
    const unsigned code = version_among(*answers);
    const unsigned major_unit = code < 10'000 ? 1'000 : 10'000;  // it grew at 2.9
    return Nccl{value_of(*answers, "path"), code / major_unit, code % major_unit / 100, code % 100};
  }
  return std::nullopt;
}

}  // namespace

std::string InstalledLibfabric::version() const { return fmt::format("{}.{}", major, minor); }

std::string Nccl::version() const { return fmt::format("{}.{}.{}", major, minor, patch); }

Software find_software(const Environment& environment) {
  const Result<Path> provider = find_provider(own_executable());
  Software software{.provider = provider,
                    .libfabric = examine_libfabric("libfabric.so.1", provider),
                    .mpis = find_mpis(environment, provider),
                    .nccl = find_nccl(environment)};
  if (provider) {
    software.provider_is_unoptimised =
        mentions(read_file(*provider).value_or(""), SPINDRIFT_UNOPTIMISED_MARK);
    const Path plugin = provider->parent_path().parent_path() / "libnccl-net-spindrift.so";
    if (is_present(plugin)) software.nccl_plugin = plugin;
  }
  return software;
}

}  // namespace spindrift::cli::info
