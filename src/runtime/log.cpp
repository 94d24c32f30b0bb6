#include "runtime/log.h"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>

#include "base/signals_blocked.h"

namespace spindrift::runtime {
namespace {

std::atomic<void (*)(std::string_view)> inform_handler = nullptr;

}  // namespace

// One write, so that the lines of many ranks do not mix.
void warn(std::string_view message) {
  const FileSizeSignalDropped dropped;
  std::fputs(fmt::format("spindrift: {}\n", message).c_str(), stderr);
}

void inform(std::string_view message) {
  if (const auto handler = inform_handler.load()) handler(message);
}

void set_inform_handler(void (*handler)(std::string_view message)) { inform_handler = handler; }

}  // namespace spindrift::runtime
