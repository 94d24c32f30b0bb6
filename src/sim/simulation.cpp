#include "sim/simulation.h"

#include <fmt/format.h>

#include "sim/fabric/fault_schedule.h"

namespace spindrift::sim {
namespace {

constexpr int kInstantsPerCheck = 256;
constexpr Nanos kLongestRunNs = 1'000'000 * kSecond;  // ports count picoseconds
// No working transport sends this many packets, in all and for each open flow, without one new byte arriving.
constexpr std::uint64_t kFutilePackets = 200'000;
constexpr std::uint64_t kFutilePacketsPerFlow = 2'000;

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario)
      : scenario_(scenario),
        fabric_(scenario, rules_for(scenario), events_),
        faults_(scenario.faults, fabric_, events_),
        flows_(events_),
        stack_(make_stack({scenario, events_, fabric_, flows_})),
        job_(make_job({scenario, events_, fabric_, flows_}, *stack_)),
        planned_flows_(job_->planned_flows()) {
    fabric_.connect(*stack_);
  }

  // Every transport gives up on a silent peer, so a run that sends nothing runs out of events.
  Outcome run(std::atomic<double>* progress) {
    const double planned_bytes = std::max(volume_of(scenario_).bytes, 1.0);
    const Nanos limit_ns = std::min(scenario_.time_limit_ns, kLongestRunNs);
    bool livelocked = false;
    for (int instants = 1; !done() && !livelocked && events_.advance(limit_ns); ++instants) {
      if (instants < kInstantsPerCheck) continue;
      instants = 0;
      livelocked = is_livelocked();
      if (progress != nullptr) *progress = std::min(real(flows_.received_bytes()) / planned_bytes, 1.0);
    }
    if (progress != nullptr) *progress = 1;

    Outcome outcome{.ended_at = events_.now(),
                    .planned_flows = planned_flows_,
                    .timeline = flows_.timeline(),
                    .sent = stack_->totals(),
                    .fabric = fabric_.totals(),
                    .link_balance = fabric_.link_balance(),
                    .step_times = job_->step_times(),
                    .collective = job_->collective_time(),
                    .busiest_inner_link_ns = job_->busiest_inner_link_ns()};
    if (!done()) std::tie(outcome.end, outcome.cause) = diagnose(livelocked);
    if (outcome.end == Outcome::End::kGaveUp || outcome.end == Outcome::End::kDeadlock)
      outcome.ended_at = flows_.last_progress_at();
    if (outcome.end == Outcome::End::kTimeLimit) outcome.ended_at = limit_ns;
    outcome.flows = flows_.take();
    return outcome;
  }

 private:
  bool done() const { return flows_.completed() == planned_flows_ && job_->has_ended(); }

  bool is_livelocked() {
    if (received_bytes_ != flows_.received_bytes() || faults_.has_more_changes())
      packets_at_progress_ = fabric_.packets_sent();
    received_bytes_ = flows_.received_bytes();
    const std::uint64_t open_flows = flows_.started() - flows_.completed();
    const std::uint64_t pairs =
        open_flows * scenario_.srd.ranks * scenario_.srd.ranks * scenario_.connections_per_pair();
    return fabric_.packets_sent() - packets_at_progress_ > kFutilePackets + kFutilePacketsPerFlow * pairs;
  }

  std::pair<Outcome::End, std::string> diagnose(bool livelocked) const {
    const std::string left =
        fmt::format("{} of {} flows", planned_flows_ - flows_.completed(), planned_flows_);
    const double since_us = real(flows_.last_progress_at()) / kMicrosecond;
    if (livelocked) {
      return {Outcome::End::kLivelock,
              fmt::format("{} cannot end: hosts sent {} packets after {:.1f} µs, and no new byte arrived",
                          left, fabric_.packets_sent() - packets_at_progress_, since_us)};
    }
    if (!events_.empty()) return {Outcome::End::kTimeLimit, left + " had not ended"};
    if (const std::uint32_t ports = fabric_.blocked_ports(); ports > 0) {
      const std::optional<Host> host = faults_.stalled_host();
      return {Outcome::End::kDeadlock,
              fmt::format(
                  "{} cannot end: flow control has stopped {} ports{}, and nothing arrived after {:.1f} µs",
                  left, ports,
                  host ? fmt::format(" behind the stalled NIC of host {}",
                                     scenario_.shape.gpu_of(*host) / scenario_.shape.gpus.per_host)
                       : "",
                  since_us)};
    }
    if (flows_.started() > flows_.completed()) {
      return {Outcome::End::kGaveUp, fmt::format("{} did not end: the senders of {} got no answer", left,
                                                 flows_.started() - flows_.completed())};
    }
    return {Outcome::End::kDeadlock, left + " wait for triggers that nothing is left to fire"};
  }

  const Scenario& scenario_;
  EventQueue events_;
  Fabric fabric_;
  FaultSchedule faults_;
  Flows flows_;
  std::unique_ptr<Stack> stack_;
  std::unique_ptr<Job> job_;
  std::uint64_t planned_flows_;
  std::uint64_t received_bytes_ = 0;
  std::uint64_t packets_at_progress_ = 0;
};

}  // namespace

Outcome simulate(const Scenario& scenario, std::atomic<double>* progress) {
  return Simulation(scenario).run(progress);
}

}  // namespace spindrift::sim
