// A library that libfabric takes for a provider, and that seizes SIGTERM as it is loaded.

#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace {

[[gnu::constructor]] void seize_signal() {
  std::signal(SIGTERM, [](int /*signal*/) { _exit(1); });
  dprintf(STDOUT_FILENO, "greedy\n");
}

}  // namespace
