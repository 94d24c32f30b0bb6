#include "cli/run/preflight.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "cli/system/process.h"
#include "runtime/settings.h"

namespace spindrift::cli {

Result<Path> find_provider(const Path& executable) {
  const Path prefix = executable.parent_path().parent_path();
  const Path file = "libfabric/libspindrift-fi.so";
  for (const char* folder : {"lib", "lib64", SPINDRIFT_INSTALL_LIBDIR}) {
    if (Path path = prefix / folder / file; access(path.c_str(), F_OK) == 0) return path;
  }
  return fail(fmt::format("the provider {} is missing: build or install it with this command",
                          (prefix / "lib" / file).string()));
}

Result<> check_provider(const Path& provider) {
  const auto loaded = capture([&] {
    void* const library = dlopen(provider.c_str(), RTLD_NOW);
    if (library != nullptr && dlsym(library, "fi_prov_ini") != nullptr) return 0;
    std::puts(dlerror());
    return 1;
  });
  if (!loaded) return fail("the provider does not load: " + loaded.error().message);
  return {};
}

Result<> check_settings(const Environment& environment) {
  const Environment own = current_environment();
  replace_environment(environment);
  const auto settings = runtime::load_settings();
  replace_environment(own);
  if (!settings) return fail(settings.error().message);
  return {};
}

}  // namespace spindrift::cli
