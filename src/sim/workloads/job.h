#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sim/stacks/stack.h"

namespace spindrift::sim {

// Where the time of one step goes, on average over ranks and steps. The parts add up to the whole.
struct StepTimes {
  double step_ns = 0;
  double compute_ns = 0;
  double communication_ns = 0;
  double waiting_ns = 0;  // for a peer that has not begun to send, or for the last rank to end
};

// How much a workload sends, known without running it. For Poisson arrivals, what is expected.
struct Volume {
  double flows = 0;
  double connections = 0;
  double bytes = 0;
};

// Starts flows between ranks.
class Job : public Flows::Listener {
 public:
  Job(const World& world, Stack& stack);
  virtual ~Job() = default;

  virtual std::uint64_t planned_flows() const = 0;
  virtual std::optional<StepTimes> step_times() const { return std::nullopt; }

 protected:
  void launch(std::uint32_t from_rank, std::uint32_t to_rank, std::uint64_t bytes, std::uint64_t tag);

  World world_;

 private:
  Stack& stack_;
  std::vector<Host> hosts_;  // by rank
};

// A flow's tag is its index in the traffic.
std::unique_ptr<Job> make_listed_job(const World& world, Stack& stack,
                                     std::shared_ptr<const Traffic> traffic);
std::unique_ptr<Job> make_stepping_job(const World& world, Stack& stack);

std::unique_ptr<Job> make_job(const World& world, Stack& stack);
Volume volume_of(const Scenario& scenario);

}  // namespace spindrift::sim
