#include "cuda/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

namespace spindrift::cuda {
namespace {

Result<Driver> open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) return fail(fmt::format("the CUDA driver does not load: {}", dlerror()));
  Driver driver;
#define SPINDRIFT_CUDA_BIND(ours, theirs, parameters)                             \
  driver.ours = reinterpret_cast<decltype(driver.ours)>(dlsym(library, #theirs)); \
  if (driver.ours == nullptr)                                                     \
    return fail("the CUDA driver lacks " #theirs ", which came with CUDA 11 or earlier");
  SPINDRIFT_CUDA_CALLS(SPINDRIFT_CUDA_BIND)
#undef SPINDRIFT_CUDA_BIND
  return driver;
}

}  // namespace

Result<const Driver*> Driver::load() {
  static const auto& loaded = *new Result<Driver>(open_driver());
  if (!loaded) return tl::unexpected(loaded.error());
  return &*loaded;
}

std::string Driver::describe(Status status) const {
  const char* text = nullptr;
  return fmt::format("{} (CUDA error {})", error_text(status, &text) == kSuccess ? text : "unknown", status);
}

}  // namespace spindrift::cuda
