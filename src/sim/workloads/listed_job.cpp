#include <algorithm>

#include "sim/workloads/job.h"

namespace spindrift::sim {
namespace {

class ListedJob final : public Job, EventHandler {
 public:
  ListedJob(const World& world, Stack& stack, std::shared_ptr<const Traffic> traffic)
      : Job(world, stack), traffic_(std::move(traffic)), triggers_(traffic_->triggers.size()) {
    for (std::uint32_t index = 0; index < traffic_->flows.size(); ++index) {
      const Traffic::Flow& flow = traffic_->flows[index];
      if (flow.started_by == Traffic::kNoTrigger) {
        world.events.schedule(flow.start_at, *this, index);
      } else {
        triggers_[flow.started_by].waiting.push_back(index);
      }
    }
  }

  std::uint64_t planned_flows() const override { return traffic_->flows.size(); }
  void on_received(const Flow& flow) override { fire(traffic_->flows[flow.tag].fires_when_received); }
  void on_sent(const Flow& flow) override { fire(traffic_->flows[flow.tag].fires_when_sent); }

 private:
  struct TriggerState {
    std::vector<std::uint32_t> waiting;
    std::uint32_t firings = 0;
  };

  void handle(std::uint64_t index) override {
    const Traffic::Flow& flow = traffic_->flows[index];
    launch(flow.from, flow.to, bytes_of(flow, world_.scenario), index);
  }

  void fire(std::uint32_t index) {
    if (index == Traffic::kNoTrigger) return;
    const Traffic::Trigger& trigger = traffic_->triggers[index];
    TriggerState& state = triggers_[index];
    ++state.firings;
    if (trigger.one_at_a_time) {
      if (state.firings <= state.waiting.size()) handle(state.waiting[state.firings - 1]);
    } else if (state.firings == trigger.firings_needed) {
      for (const std::uint32_t flow : state.waiting) handle(flow);
    }
  }

  std::shared_ptr<const Traffic> traffic_;
  std::vector<TriggerState> triggers_;
};

}  // namespace

std::unique_ptr<Job> make_listed_job(const World& world, Stack& stack,
                                     std::shared_ptr<const Traffic> traffic) {
  return std::make_unique<ListedJob>(world, stack, std::move(traffic));
}

}  // namespace spindrift::sim
