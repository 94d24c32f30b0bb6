#include "nccl/libfabric.h"

#include <dlfcn.h>

#include "nccl/handlers_kept.h"
#include "nccl/log.h"

namespace spindrift::nccl {
namespace {

// The version is the one that goes with the structures of libfabric 1.17.
template <typename Call>
Call versioned_call(void* library, const char* name, const char* version) {
  if (void* found = dlvsym(library, name, version)) return reinterpret_cast<Call>(found);
  throw PluginError(abi::Status::kSystemError, "libfabric 1.17 or later is needed: {}", dlerror());
}

Libfabric load_libfabric() {
  const SignalHandlersKept kept;
  void* library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw PluginError(abi::Status::kSystemError,
                      "cannot load libfabric ({}): install it, or add its folder to LD_LIBRARY_PATH",
                      dlerror());
  }
  const Libfabric calls{versioned_call<decltype(&fi_getinfo)>(library, "fi_getinfo", "FABRIC_1.3"),
                        versioned_call<decltype(&fi_dupinfo)>(library, "fi_dupinfo", "FABRIC_1.3"),
                        versioned_call<decltype(&fi_freeinfo)>(library, "fi_freeinfo", "FABRIC_1.3"),
                        versioned_call<decltype(&fi_fabric)>(library, "fi_fabric", "FABRIC_1.1"),
                        versioned_call<decltype(&fi_strerror)>(library, "fi_strerror", "FABRIC_1.0")};
  // This loads the providers, and the libraries that those need.
  fi_info* providers = nullptr;
  if (calls.getinfo(FI_VERSION(1, 17), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0)
    calls.freeinfo(providers);
  return calls;
}

}  // namespace

const Libfabric& libfabric() {
  static const Libfabric kLoaded = load_libfabric();
  return kLoaded;
}

}  // namespace spindrift::nccl
