#include "nccl/lane_count.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "nccl/pci.h"

namespace spindrift::nccl {
namespace {

// "max" and -1 mean that there is none.
std::size_t quota_in_cores(std::istream& quota_file, std::istream& period_file) {
  std::int64_t quota_us = 0, period_us = 0;
  const bool limited = quota_file >> quota_us && period_file >> period_us && quota_us > 0 && period_us > 0;
  return limited ? std::max<std::int64_t>(quota_us / period_us, 1) : SIZE_MAX;
}

// The tightest along the way from the process's control groups to their roots, of either version.
std::size_t cores_by_quota() {
  std::size_t cores = SIZE_MAX;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":cpu,") == std::string::npos && line.find(":cpu:") == std::string::npos)
      continue;
    for (std::string group = line + "/"; group.find('/') != std::string::npos;) {
      group.resize(group.rfind('/'));
      const std::string path = group.substr(std::min(group.find('/'), group.size()));
      std::ifstream both("/sys/fs/cgroup" + path + "/cpu.max");
      std::ifstream quota("/sys/fs/cgroup/cpu" + path + "/cpu.cfs_quota_us");
      std::ifstream period("/sys/fs/cgroup/cpu" + path + "/cpu.cfs_period_us");
      cores = std::min(cores, unified ? quota_in_cores(both, both) : quota_in_cores(quota, period));
    }
  }
  return cores;
}

// torchrun's ranks all inherit its affinity and its control groups.
std::size_t ranks_on_these_cores() {
  const char* ranks = std::getenv("LOCAL_WORLD_SIZE");
  return ranks != nullptr ? std::max(std::strtol(ranks, nullptr, 10), 1L) : 1;
}

}  // namespace

Cores count_cores() {
  const auto online = static_cast<std::size_t>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
  std::array<cpu_set_t, 8> allowed{};  // for 8,192 cores
  const bool known = sched_getaffinity(0, sizeof allowed, allowed.data()) == 0;
  const std::size_t by_affinity = known ? CPU_COUNT_S(sizeof allowed, allowed.data()) : online;
  const std::size_t share = std::min(by_affinity, cores_by_quota()) / ranks_on_these_cores();
  return {std::max<std::size_t>(share, 1), online, gpu_pci_paths().size()};
}

std::size_t affordable_lanes() {
  constexpr std::size_t kDescriptorsPerLane = 16;  // the provider takes more only while they are plentiful
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  std::error_code unreadable;
  const std::filesystem::directory_iterator listing("/proc/self/fd", unreadable);
  const auto open = static_cast<rlim_t>(std::distance(begin(listing), end(listing)));
  return (limit.rlim_cur / 2 - std::min(open, limit.rlim_cur / 2)) / kDescriptorsPerLane;
}

}  // namespace spindrift::nccl
