#include "io/bypass.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>
#include <filesystem>

namespace spindrift::io {
namespace {

std::filesystem::path real_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? std::filesystem::path(path) : real;
}

std::string find_own_file() {
  Dl_info own{};
  const bool found = dladdr(reinterpret_cast<void*>(&find_own_file), &own) != 0 && own.dli_fname != nullptr;
  return found ? real_path(own.dli_fname).string() : "";
}

// Found at load: the name may be relative to a working directory that the application then leaves.
const std::string& own_file = *new std::string(find_own_file());

}  // namespace

Result<const BypassModule*> load_bypass_module(std::string provider_path) {
  if (provider_path.empty()) provider_path = own_file;
  // An installation has the provider in that folder too; a build has it in lib/libfabric.
  const std::string path =
      real_path(provider_path).parent_path().parent_path() / "spindrift" / "libspindrift-xdp.so";
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) {
    return fail(fmt::format("cannot load the AF_XDP module: {}; install what is missing", dlerror()));
  }
  const auto* module = static_cast<const BypassModule*>(dlsym(handle, "spindrift_bypass_module"));
  if (module == nullptr || std::strcmp(module->version, SPINDRIFT_VERSION) != 0) {
    return fail(fmt::format("{} is not the AF_XDP module of Spindrift {}; install the two together", path,
                            SPINDRIFT_VERSION));
  }
  return module;
}

}  // namespace spindrift::io
