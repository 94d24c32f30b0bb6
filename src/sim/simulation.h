#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "sim/workloads/job.h"

namespace spindrift::sim {

struct Outcome {
  enum class End : std::uint8_t { kCompleted, kDeadlock, kLivelock, kGaveUp, kTimeLimit };

  End end = End::kCompleted;
  std::string cause;  // of any other end
  Nanos ended_at = 0;
  std::uint64_t planned_flows = 0;
  std::vector<Flow> flows;  // those that started, in that order
  Timeline timeline;
  SendTotals sent;
  FabricTotals fabric;
  std::optional<double> link_balance;
  std::optional<StepTimes> step_times;
  std::optional<CollectiveTime> collective;
  double busiest_inner_link_ns = 0;
};

// The same scenario always gives the same outcome. Another thread may watch `progress` go from 0 to 1.
Outcome simulate(const Scenario& scenario, std::atomic<double>* progress = nullptr);

}  // namespace spindrift::sim
