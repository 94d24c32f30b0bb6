#pragma once

#include <algorithm>
#include <cstddef>

#include "nccl/wire.h"

namespace spindrift::nccl {

struct Cores {
  // By this process: its affinity and the CPU quota of its control groups, or its share of them under
  // torchrun.
  std::size_t usable;
  std::size_t online;
  std::size_t gpus;  // of the host, each with a rank that wants its share
};

Cores count_cores();
// How many more lanes leave half of the process's descriptors free.
std::size_t affordable_lanes();

// 1 stands for the caller's thread alone.
inline std::size_t choose_lanes(int speed_mbps, const Cores& cores) {
  constexpr std::size_t kLaneMbps = 12'500;  // about what one core moves
  constexpr std::size_t kReservedCores = 2;  // for the application's thread, and for NCCL's proxy
  const std::size_t share = std::min(cores.usable, cores.online / std::max<std::size_t>(cores.gpus, 1));
  const std::size_t spare = share - std::min(share, kReservedCores);
  const std::size_t wanted = (speed_mbps + kLaneMbps - 1) / kLaneMbps;
  return std::clamp<std::size_t>(std::min(wanted, spare), 1, kMaxLanes);
}

}  // namespace spindrift::nccl
