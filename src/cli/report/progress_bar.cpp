#include "cli/report/progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace spindrift::cli {

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(double share, std::string_view note) {
  constexpr int kCells = 30;
  const auto elapsed =
      std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - began_at_);
  if (elapsed.count() < 1 || isatty(STDERR_FILENO) == 0) return;
  const std::string filled(static_cast<std::size_t>(share * kCells), '#');
  std::fputs(
      fmt::format("\r[{:<{}}] {:3.0f}%  {} s  {}\033[K", filled, kCells, 100 * share, elapsed.count(), note)
          .c_str(),
      stderr);
  drawn_ = true;
}

}  // namespace spindrift::cli
