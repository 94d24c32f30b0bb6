#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sim/stacks/stack.h"
#include "sim/workloads/inner_links.h"

namespace spindrift::sim {

// Where the time of one step goes, on average over ranks and steps. The parts add up to the whole.
struct StepTimes {
  double step_ns = 0;
  double compute_ns = 0;
  double communication_ns = 0;
  double waiting_ns = 0;  // for a peer that has not begun to send, or for the last rank to end
};

// How long a collective takes. A large one is extrapolated from a sample.
struct CollectiveTime {
  double total_ns = 0;
  double sampled_share = 1;  // of its bytes
  double unsteadiness = 1;   // the sample's time, over that of as many bytes at the pace that is extrapolated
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
  // Apart from its flows.
  virtual bool has_ended() const { return true; }
  virtual std::optional<StepTimes> step_times() const { return std::nullopt; }
  virtual std::optional<CollectiveTime> collective_time() const { return std::nullopt; }
  double busiest_inner_link_ns() const { return inner_links_.busiest_ns(); }

 protected:
  Host nic_of(std::uint32_t rank) const;
  void launch(std::uint32_t from_rank, std::uint32_t to_rank, std::uint64_t bytes, std::uint64_t tag,
              std::uint8_t channel = 0);

  World world_;
  InnerLinks inner_links_;

 private:
  void on_inner_arrival(std::uint64_t flow);

  Stack& stack_;
  std::vector<std::uint32_t> hosts_;  // in the order in which ranks fill them
  Callback<Job, &Job::on_inner_arrival> inner_arrival_{*this};
};

// A flow's tag is its index in the traffic.
std::unique_ptr<Job> make_listed_job(const World& world, Stack& stack,
                                     std::shared_ptr<const Traffic> traffic);
std::unique_ptr<Job> make_stepping_job(const World& world, Stack& stack);
std::unique_ptr<Job> make_collective_job(const World& world, Stack& stack);

std::unique_ptr<Job> make_job(const World& world, Stack& stack);
Volume volume_of(const Scenario& scenario);
// An endless flow gets more than its link can carry before the time limit.
std::uint64_t bytes_of(const Traffic::Flow& flow, const Scenario& scenario);

}  // namespace spindrift::sim
