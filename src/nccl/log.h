#pragma once

// What the plugin tells its user: lines in NCCL's log, and failures, which the entry points turn into such a
// line and a status.

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "nccl/abi.h"

namespace spindrift::nccl {

void set_logger(abi::Logger logger);
void inform(std::string_view message);
void warn(std::string_view message);

class PluginError : public std::runtime_error {
 public:
  template <typename... Values>
  PluginError(abi::Status status, fmt::format_string<Values...> format, Values&&... values)
      : std::runtime_error(fmt::format(format, std::forward<Values>(values)...)), status_(status) {}

  abi::Status status() const { return status_; }

 private:
  abi::Status status_;
};

// Throws if the result of a call to libfabric is an error.
void check_call(long result, std::string_view call);

}  // namespace spindrift::nccl
