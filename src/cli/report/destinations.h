#pragma once

#include <cstdio>
#include <string>

#include "cli/system/files.h"

namespace spindrift::cli {

// Before the work, and without touching what the file holds or leaving a new one. An empty path passes.
inline Result<> check_writable(const std::string& path) {
  if (path.empty()) return {};
  std::error_code ignored;
  const bool existed = exists(std::filesystem::symlink_status(path, ignored));
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) return fail_with_errno("cannot write " + path);
  std::fclose(file);
  if (!existed) std::remove(path.c_str());
  return {};
}

inline Result<> print_results(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    return fail_with_errno("cannot write the results");
  return {};
}

}  // namespace spindrift::cli
