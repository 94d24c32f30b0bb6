#pragma once

#include <chrono>
#include <string_view>

namespace spindrift::cli {

// On standard error, if that is a terminal, once the work has taken a second. It is wiped at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(double share, std::string_view note);

 private:
  std::chrono::steady_clock::time_point began_at_ = std::chrono::steady_clock::now();
  bool drawn_ = false;
};

}  // namespace spindrift::cli
