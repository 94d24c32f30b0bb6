#pragma once

#include <array>
#include <csignal>
#include <string>
#include <vector>

namespace spindrift::nccl {

// No library that is loaded while this lives keeps a signal handler. libinfinipath, which Debian's libfabric
// needs, would take SIGTERM, SIGINT and the crash signals from the application.
class SignalHandlersKept {
 public:
  SignalHandlersKept();
  SignalHandlersKept(const SignalHandlersKept&) = delete;
  SignalHandlersKept& operator=(const SignalHandlersKept&) = delete;
  ~SignalHandlersKept();

 private:
  bool is_from_new_library(const struct sigaction& action) const;

  std::array<struct sigaction, NSIG> before_{};
  std::vector<std::string> known_libraries_;
  bool lent_variable_ = false;
};

}  // namespace spindrift::nccl
