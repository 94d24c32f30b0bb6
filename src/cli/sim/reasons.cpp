#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/sim/answer.h"
#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

// What is busy for this share of the time sets the pace.
constexpr double kSaturated = 0.7;
constexpr double kFairBalance = 0.85;
constexpr double kMostUnsteadiness = 1.25;

std::string whole_percent(double share) { return fmt::format("{:.0f}%", 100 * std::min(share, 1.0)); }

std::string uneven_paths(const SimRun& run) {
  const double balance = run.outcome.link_balance.value_or(1);
  if (balance >= kFairBalance) return "";
  return fmt::format(", and its paths load the uplinks unevenly (balance {})", whole_percent(balance));
}

// For a run in which nothing was full.
std::string cause_of_idling(const SimRun& run) {
  const sim::Outcome& outcome = run.outcome;
  if (outcome.sent.timeouts > 0)
    return fmt::format("senders waited for {} retransmission timeouts", outcome.sent.timeouts);
  if (run.scenario.workload.kind == sim::Workload::Kind::kPoisson)
    return fmt::format("flows take {:.2f} times what they would alone", run.summary.slowdown.mean);
  if (outcome.fabric.overflow_drops + outcome.fabric.fault_drops > 0)
    return fmt::format("losses make senders retransmit {:.2g}% of their packets",
                       100 * run.summary.retransmitted_fraction);
  if (outcome.fabric.paused_ns > 0) return "flow control stops ports behind a full queue" + uneven_paths(run);
  if (outcome.fabric.marks > 0) return "ECN marks slow the senders" + uneven_paths(run);
  return "round trips and the senders' windows set the pace";
}

std::string limit_of(const SimRun& run) {
  const sim::Outcome& outcome = run.outcome;
  double span_ns = run.summary.span_us * kMicrosecond;
  if (const auto& times = outcome.step_times) {
    if (times->compute_ns >= kSaturated * times->step_ns)
      return fmt::format("Computing takes {} of a step, so the network matters little",
                         whole_percent(times->step_ns > 0 ? times->compute_ns / times->step_ns : 1));
    span_ns = (times->step_ns - times->compute_ns) * run.scenario.workload.steps;
  }
  if (outcome.collective) span_ns = sim::real(outcome.ended_at);

  struct Load {
    std::string_view part;
    double busy_ns;
  };
  const std::array<Load, 4> loads{{{"a NIC's link", outcome.fabric.busiest_host_link_ns},
                                   {"a link between switches", outcome.fabric.busiest_uplink_ns},
                                   {"a host's core, in the kernel,", sim::real(outcome.sent.busiest_core_ns)},
                                   {"the link inside a host", outcome.busiest_inner_link_ns}}};
  // An uplink that carries one NIC's traffic is as busy as that NIC, and no fault of the fabric.
  const Load* busiest = &*std::ranges::max_element(loads, {}, &Load::busy_ns);
  if (loads[0].busy_ns > 0.85 * busiest->busy_ns) busiest = loads.data();
  const double share = busiest->busy_ns / std::max(span_ns, 1.0);
  const std::string load = fmt::format("{} is busy {} of the time", busiest->part, whole_percent(share));
  if (share < kSaturated) return fmt::format("Nothing is full ({}): {}", load, cause_of_idling(run));
  if (busiest == loads.data()) return "It runs at the link's speed: " + load;
  if (busiest == &loads[1]) return "The fabric is the limit: " + load + uneven_paths(run);
  return "The host is the limit: " + load;
}

}  // namespace

Words main_reasons(const Contest& contest) {
  const std::size_t last = contest.ranking.size() - 1;
  Words lines;
  for (const std::size_t place : std::set<std::size_t>{0, std::min(contest.level, last), last}) {
    const SimRun& run = *contest.ranking[place].median;
    lines.push_back(label_in(run) + ": " + reason_for(run));
  }
  return lines;
}

std::string reason_for(const SimRun& run) {
  if (!has_finished(run))
    return fmt::format("It did not finish ({}): {}.", name_of(run.outcome.end), run.outcome.cause);
  const bool is_unsteady = is_sampled(run) && run.outcome.collective->unsteadiness > kMostUnsteadiness;
  return limit_of(run) +
         (is_unsteady ? ". Its sample was not steady, so check with a larger --sample." : ".");
}

}  // namespace spindrift::cli
