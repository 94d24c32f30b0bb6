#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

using Figure = std::optional<double>;

std::string cell_of(Figure figure) { return figure ? format_figure(*figure) : "-"; }
std::string percent_of(Figure share) { return share ? fmt::format("{:.2f}%", 100 * *share) : "-"; }
std::string count_cell(std::uint64_t count) {
  return count < 1000 ? std::to_string(count) : format_figure(sim::real(count));
}

std::string spread_cell(const sim::Spread& spread, double sim::Spread::*field) {
  return cell_of(spread.count > 0 ? Figure(spread.*field) : std::nullopt);
}

std::string step_cell(const SimRun& run, double sim::StepTimes::*field) {
  const auto& times = run.outcome.step_times;
  return cell_of(times ? Figure((*times).*field / kMicrosecond) : std::nullopt);
}

std::string scaling_cell(const SimRun& run, double sim::Scaling::*field) {
  return cell_of(run.summary.scaling ? Figure((*run.summary.scaling).*field) : std::nullopt);
}

// Builds a table with a row for each measure, and leaves out those that no run has.
class Measures {
 public:
  explicit Measures(const std::vector<SimRun>& runs) : runs_(runs) {}

  void add(std::string name, const std::function<std::string(const SimRun&)>& cell) {
    Words row{std::move(name)};
    for (const SimRun& run : runs_) row.push_back(cell(run));
    if (std::count(row.begin() + 1, row.end(), "-") < std::ssize(runs_)) table_.push_back(std::move(row));
  }

  void add_spread(std::string name, sim::Spread sim::Summary::*spread, double sim::Spread::*field) {
    add(std::move(name), [&](const SimRun& run) { return spread_cell(run.summary.*spread, field); });
  }

  void add_steps(std::string_view indent) {
    add("Step, µs", [](const SimRun& run) { return step_cell(run, &sim::StepTimes::step_ns); });
    for (const auto& part : {std::pair("compute", &sim::StepTimes::compute_ns),
                             std::pair("communication", &sim::StepTimes::communication_ns),
                             std::pair("waiting", &sim::StepTimes::waiting_ns)}) {
      add(fmt::format("{}{}", indent, part.first),
          [&](const SimRun& run) { return step_cell(run, part.second); });
    }
    add("S(N)", [](const SimRun& run) { return scaling_cell(run, &sim::Scaling::speed_up); });
    add("E(N)", [](const SimRun& run) { return scaling_cell(run, &sim::Scaling::efficiency); });
    add("γ(N)", [](const SimRun& run) { return scaling_cell(run, &sim::Scaling::overhead); });
  }

  void add_named_flows() {
    Words names;
    for (const SimRun& run : runs_) {
      for (const auto& flow : run.summary.named_flows) {
        if (!contains(names, flow.name)) names.push_back(flow.name);
      }
    }
    for (const std::string& name : names) {
      add("  " + name, [&](const SimRun& run) {
        const auto flow = std::ranges::find(run.summary.named_flows, name, &sim::Summary::NamedFlow::name);
        return cell_of(flow == run.summary.named_flows.end() ? std::nullopt : flow->fct_us);
      });
    }
  }

  const Table& table() const { return table_; }

 private:
  const std::vector<SimRun>& runs_;
  Table table_;
};

}  // namespace

std::string_view name_of(sim::Outcome::End end) {
  constexpr std::array<std::string_view, 5> kNames{"completed", "deadlock", "livelock", "gave up",
                                                   "time limit"};
  return kNames[static_cast<std::size_t>(end)];
}

std::string label_of(const SimRun& run, bool is_sweep) {
  return is_sweep ? fmt::format("{}, {}", run.scenario.name, run.scenario.workload.ranks) : run.scenario.name;
}

Words describe_runs(const std::vector<SimRun>& runs, bool is_sweep) {
  Words lines;
  const auto add = [&](const std::string& line) {
    if (!contains(lines, line)) lines.push_back(line);
  };
  for (const SimRun& run : runs) add("Fabric: " + sim::describe_fabric(run.scenario));
  for (const SimRun& run : runs) {
    add(fmt::format("Workload: {}{}; seed {}", sim::describe_workload(run.scenario),
                    is_sweep ? "" : fmt::format(", on {} hosts", run.scenario.workload.ranks),
                    run.scenario.seed));
  }
  return lines;
}

Words describe_troubles(const std::vector<SimRun>& runs, bool is_sweep) {
  Words lines;
  for (const SimRun& run : runs) {
    if (run.outcome.end == sim::Outcome::End::kCompleted) continue;
    lines.push_back(
        fmt::format("{}: {}: {}", label_of(run, is_sweep), name_of(run.outcome.end), run.outcome.cause));
  }
  return lines;
}

Table comparison_table(const std::vector<SimRun>& runs) {
  using sim::Spread;
  using sim::Summary;
  Measures measures(runs);
  measures.add("", [](const SimRun& run) { return run.scenario.name; });
  measures.add("Set up as", [](const SimRun& run) { return sim::describe_transport(run.scenario); });
  measures.add("Outcome", [](const SimRun& run) { return std::string(name_of(run.outcome.end)); });
  measures.add("Flows completed", [](const SimRun& run) {
    return count_cell(run.summary.fct_us.count) + " of " + count_cell(run.outcome.planned_flows);
  });
  measures.add_spread("Completion time, µs: mean", &Summary::fct_us, &Spread::mean);
  measures.add_spread("  p50", &Summary::fct_us, &Spread::p50);
  measures.add_spread("  p99", &Summary::fct_us, &Spread::p99);
  measures.add_spread("  p99.9", &Summary::fct_us, &Spread::p999);
  measures.add_spread("  max", &Summary::fct_us, &Spread::max);
  measures.add_named_flows();
  measures.add_spread("Slowdown: mean", &Summary::slowdown, &Spread::mean);
  measures.add_spread("  p99", &Summary::slowdown, &Spread::p99);
  measures.add_spread("  p99 of flows up to 10 KB", &Summary::short_slowdown, &Spread::p99);
  measures.add("Goodput, Gb/s: of all", [](const SimRun& run) { return cell_of(run.summary.goodput_gbps); });
  measures.add("  of one flow", [](const SimRun& run) { return cell_of(run.summary.flow_goodput_gbps); });
  measures.add("Drops: by full buffers",
               [](const SimRun& run) { return count_cell(run.outcome.fabric.overflow_drops); });
  measures.add("  by faults", [](const SimRun& run) { return count_cell(run.outcome.fabric.fault_drops); });
  measures.add("Resent", [](const SimRun& run) { return percent_of(run.summary.resent_fraction); });
  measures.add("Pause time of all ports, µs", [](const SimRun& run) {
    return cell_of(sim::real(run.outcome.fabric.paused_ns) / kMicrosecond);
  });
  measures.add("Longest queue, KB",
               [](const SimRun& run) { return cell_of(run.outcome.fabric.peak_queue_bytes / 1e3); });
  measures.add("Link balance", [](const SimRun& run) { return percent_of(run.outcome.link_balance); });
  measures.add_steps("  ");
  return measures.table();
}

Table sweep_table(const std::vector<SimRun>& runs) {
  Measures measures(runs);
  measures.add("", [](const SimRun& run) { return run.scenario.name; });
  measures.add("Hosts", [](const SimRun& run) { return count_cell(run.scenario.workload.ranks); });
  measures.add_steps("");
  measures.add_spread("p99 flow, µs", &sim::Summary::fct_us, &sim::Spread::p99);
  measures.add("Resent", [](const SimRun& run) { return percent_of(run.summary.resent_fraction); });

  Table table(runs.size() + 1);
  for (const Words& measure : measures.table()) {
    for (std::size_t row = 0; row < table.size(); ++row) table[row].push_back(measure[row]);
  }
  return table;
}

}  // namespace spindrift::cli
