#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/system/files.h"

namespace spindrift::cli {

// The counter files that appear in a folder from now on. A folder of the user's may hold earlier jobs' too.
class CounterFiles {
 public:
  explicit CounterFiles(Path folder);

  std::vector<Path> written() const;

 private:
  using Stamps = std::map<Path, std::filesystem::file_time_type>;

  Stamps read_stamps() const;

  Path folder_;
  Stamps before_;
};

// A few lines on the whole job.
std::string summarize_counters(const std::vector<Path>& files);

}  // namespace spindrift::cli
