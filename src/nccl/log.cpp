#include "nccl/log.h"

#include <atomic>

#include "nccl/libfabric.h"

namespace spindrift::nccl {
namespace {

std::atomic<abi::Logger> current_logger;

void write_line(abi::LogLevel level, unsigned long subsystems, std::string_view message) {
  if (const abi::Logger logger = current_logger.load()) {
    logger(level, subsystems, "spindrift", 0, "NET/Spindrift: %.*s", static_cast<int>(message.size()),
           message.data());
  }
}

}  // namespace

void set_logger(abi::Logger logger) { current_logger = logger; }

void inform(std::string_view message) {
  write_line(abi::LogLevel::kInfo, abi::kLogInit | abi::kLogNet, message);
}

void warn(std::string_view message) { write_line(abi::LogLevel::kWarn, ~0UL, message); }

void check_call(long result, std::string_view call) {
  if (result >= 0) return;
  throw PluginError(abi::Status::kSystemError, "{} failed: {}", call,
                    libfabric().strerror(static_cast<int>(-result)));
}

}  // namespace spindrift::nccl
