#include "cli/run/preflight.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "cli/system/process.h"

namespace spindrift::cli {

Result<Path> find_provider(const Path& executable) {
  const Path prefix = executable.parent_path().parent_path();
  const Path file = "libspindrift-fi.so";
  for (const char* libraries : {"lib", "lib64", SPINDRIFT_INSTALL_LIBDIR}) {
    // An installation keeps it out of libfabric's own folder, where every job would find it.
    for (const char* folder : {"spindrift", "libfabric"}) {
      if (Path path = prefix / libraries / folder / file; access(path.c_str(), F_OK) == 0) return path;
    }
  }
  return fail(fmt::format("the provider {} is missing: build or install it with this command",
                          (prefix / "lib/libfabric" / file).string()));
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

Result<runtime::Settings> settings_of(const Environment& environment) {
  const Environment own = current_environment();
  replace_environment(environment);
  auto settings = runtime::load_settings();
  replace_environment(own);
  return settings;
}

Result<> check_settings(const Environment& environment) {
  return settings_of(environment).map([](const runtime::Settings& /*settings*/) {});
}

}  // namespace spindrift::cli
