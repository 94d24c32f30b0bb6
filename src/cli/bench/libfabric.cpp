#include "cli/bench/libfabric.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "cli/bench/plan.h"

namespace spindrift::cli::bench {
namespace {

// By the versions that linking against libfabric 1.17 would choose.
template <typename Call>
void look_up(void* handle, const char* name, const char* version, Call& call) {
  void* found = dlvsym(handle, name, version);
  if (found == nullptr) found = dlsym(handle, name);
  if (found == nullptr) throw BenchError(fmt::format("libfabric.so.1 lacks {}", name));
  call = reinterpret_cast<Call>(found);
}

Libfabric load() {
  void* const handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
  if (handle == nullptr)
    throw BenchError(fmt::format(
        "cannot load libfabric ({}): install it, or add its folder to LD_LIBRARY_PATH", dlerror()));
  Libfabric library{};
  look_up(handle, "fi_version", "FABRIC_1.0", library.version);
  look_up(handle, "fi_getinfo", "FABRIC_1.3", library.getinfo);
  look_up(handle, "fi_dupinfo", "FABRIC_1.3", library.dupinfo);
  look_up(handle, "fi_freeinfo", "FABRIC_1.3", library.freeinfo);
  look_up(handle, "fi_fabric", "FABRIC_1.1", library.fabric);
  look_up(handle, "fi_strerror", "FABRIC_1.0", library.strerror);
  const std::uint32_t version = library.version();
  if (FI_VERSION_LT(version, FI_VERSION(1, 17)))
    throw BenchError(
        fmt::format("libfabric is {}.{}, and 1.17 or later is needed", FI_MAJOR(version), FI_MINOR(version)));
  return library;
}

}  // namespace

const Libfabric& Libfabric::get() {
  static const Libfabric kLoaded = load();
  return kLoaded;
}

}  // namespace spindrift::cli::bench
