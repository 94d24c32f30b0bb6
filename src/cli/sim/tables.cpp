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
  explicit Measures(const std::vector<Contender>& contenders) : contenders_(contenders) {}

  void add(std::string name, const std::function<std::string(const SimRun&)>& cell) {
    add_over_seeds(std::move(name), [&](const Contender& contender) { return cell(*contender.median); });
  }

  void add_collective(std::string_view indent) {
    for (const auto& part : {std::pair("Collective, µs", &sim::Bandwidths::time_us),
                             std::pair("algbw, GB/s", &sim::Bandwidths::algorithm),
                             std::pair("busbw, GB/s", &sim::Bandwidths::bus)}) {
      add(fmt::format("{}{}", part.second == &sim::Bandwidths::time_us ? "" : indent, part.first),
          [&](const SimRun& run) {
            return run.summary.collective ? cell_of((*run.summary.collective).*part.second) : "-";
          });
    }
    add(fmt::format("{}simulated", indent), [](const SimRun& run) {
      return is_sampled(run) ? percent_of(run.outcome.collective->sampled_share) : "-";
    });
  }

  void add_seeds(const std::string& title, std::string_view indent) {
    const auto bound = [](double Contender::*field) {
      return [field](const Contender& any) {
        return any.seeds > 1 && any.finished > 0 ? cell_of(any.*field) : "-";
      };
    };
    add_over_seeds(title + "least", bound(&Contender::least));
    add_over_seeds(fmt::format("{}most", indent), bound(&Contender::most));
    add_over_seeds(fmt::format("{}seeds finished", indent), [](const Contender& any) {
      return any.seeds > 1 ? fmt::format("{} of {}", any.finished, any.seeds) : "-";
    });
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
    for (const Contender& contender : contenders_) {
      for (const auto& flow : contender.median->summary.named_flows) {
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
  void add_over_seeds(std::string name, const std::function<std::string(const Contender&)>& cell) {
    Words row{std::move(name)};
    for (const Contender& contender : contenders_) row.push_back(cell(contender));
    if (std::count(row.begin() + 1, row.end(), "-") < std::ssize(contenders_))
      table_.push_back(std::move(row));
  }

  const std::vector<Contender>& contenders_;
  Table table_;
};

Table comparison_table(const std::vector<Contender>& contenders) {
  using sim::Spread;
  using sim::Summary;
  Measures measures(contenders);
  measures.add("", [](const SimRun& run) { return run.label; });
  measures.add("Set up as", [](const SimRun& run) { return sim::describe_transport(run.scenario); });
  measures.add("Outcome", [](const SimRun& run) { return std::string(name_of(run.outcome.end)); });
  measures.add_collective("  ");
  const Measure measure = measure_of(*contenders.front().median);
  measures.add_seeds(fmt::format("{}, {}: ", measure.name, measure.unit), "  ");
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
  measures.add("Retransmitted",
               [](const SimRun& run) { return percent_of(run.summary.retransmitted_fraction); });
  measures.add("Pause time of all ports, µs", [](const SimRun& run) {
    return cell_of(sim::real(run.outcome.fabric.paused_ns) / kMicrosecond);
  });
  measures.add("Longest queue, KB",
               [](const SimRun& run) { return cell_of(run.outcome.fabric.peak_queue_bytes / 1e3); });
  measures.add("Link balance", [](const SimRun& run) { return percent_of(run.outcome.link_balance); });
  measures.add_steps("  ");
  return measures.table();
}

Table sweep_table(const std::vector<Contender>& contenders) {
  const SimRun& first = *contenders.front().median;
  Measures measures(contenders);
  measures.add("", [](const SimRun& run) { return run.label; });
  for (std::size_t index = 0; index < first.swept.size(); ++index)
    measures.add(axis_name(first, index), [&](const SimRun& run) { return run.swept[index].text; });
  measures.add_steps("");
  measures.add_collective("");
  if (const Measure measure = measure_of(first);
      !first.scenario.workload.in_steps() && !first.scenario.workload.is_collective())
    measures.add(fmt::format("{}, {}", measure.name, measure.unit),
                 [](const SimRun& run) { return cell_of(score_of(run)); });
  measures.add_seeds("", "");
  measures.add_spread("p99 flow, µs", &sim::Summary::fct_us, &sim::Spread::p99);
  measures.add("Retransmitted",
               [](const SimRun& run) { return percent_of(run.summary.retransmitted_fraction); });

  Table table(contenders.size() + 1);
  for (const Words& measure : measures.table()) {
    for (std::size_t row = 0; row < table.size(); ++row) table[row].push_back(measure[row]);
  }
  return table;
}

// One value of one assumption, and who has it.
struct Assumed {
  sim::Assumption assumption;
  std::vector<const SimRun*> runs;
};

// In the fewest words: by network or by case where that says it exactly.
std::string holders_of(const Assumed& assumed, const std::vector<Contender>& contenders) {
  if (assumed.runs.size() == contenders.size()) return "all";
  const std::array<std::function<std::string(const SimRun&)>, 5> namings{
      [](const SimRun& run) { return std::string(sim::network_name(run.scenario.transport)); },
      describe_swept, [](const SimRun& run) { return run.shared_case; },
      [](const SimRun& run) { return run.label; }, label_of};
  Words names;
  for (const auto& name_of_run : namings) {
    names.clear();
    for (const SimRun* run : assumed.runs) {
      if (!contains(names, name_of_run(*run))) names.push_back(name_of_run(*run));
    }
    const auto is_named = [&](const Contender& any) { return contains(names, name_of_run(*any.median)); };
    if (!contains(names, "") && std::ranges::count_if(contenders, is_named) == std::ssize(assumed.runs))
      break;
  }
  return join(names, "; ");
}

}  // namespace

std::string axis_name(const SimRun& run, std::size_t sweep) {
  if (run.swept[sweep].key != "workload.ranks") return run.swept[sweep].key;
  return run.scenario.shape.gpus.per_host > 1 ? "GPUs" : "Hosts";
}

Table figures_table(const std::vector<Contender>& contenders) {
  return contenders.front().median->swept.empty() ? comparison_table(contenders) : sweep_table(contenders);
}

Table ranking_table(const Contest& contest) {
  const SimRun& best = *contest.ranking.front().median;
  const bool has_bus = best.summary.collective.has_value();
  Table table{{"", std::string(measure_of(best).name), "To the fastest"}};
  if (has_bus) table[0].emplace_back("busbw");
  table[0].emplace_back("Why");
  for (const Contender& contender : contest.ranking) {
    const SimRun& run = *contender.median;
    std::string figure = score_of(run) ? describe_score(run, *score_of(run)) : "-";
    if (contender.finished > 1)
      figure += fmt::format(" ({} to {})", describe_score(run, contender.least),
                            describe_score(run, contender.most));
    if (contender.seeds > 1 && contender.finished < contender.seeds)
      figure += fmt::format(", {} of {} seeds finished", contender.finished, contender.seeds);
    const Figure handicap = handicap_of(contender, contest);
    Words& row =
        table.emplace_back(Words{label_in(run), figure, handicap ? fmt::format("{:.2f}×", *handicap) : "-"});
    if (has_bus) row.push_back(run.summary.collective ? cell_of(run.summary.collective->bus) + " GB/s" : "-");
    row.push_back(reason_for(run));
  }
  return table;
}

Assumptions gather_assumptions(const std::vector<Contender>& contenders) {
  std::vector<Assumed> all;
  for (const Contender& contender : contenders) {
    for (sim::Assumption& assumption : sim::assumptions_of(contender.median->scenario)) {
      auto known = std::ranges::find(all, assumption, &Assumed::assumption);
      if (known == all.end()) known = all.insert(known, {std::move(assumption)});
      known->runs.push_back(contender.median);
    }
  }
  std::ranges::stable_sort(all, {}, [](const Assumed& assumed) { return assumed.assumption.key; });
  Assumptions assumptions{{{"Assumed", "Value", "Source", "For"}}};
  for (const Assumed& assumed : all) {
    const auto& [key, value, source] = assumed.assumption;
    const std::string holders = holders_of(assumed, contenders);
    if (key.starts_with("model.")) {
      assumptions.models.push_back(holders == "all" ? value : fmt::format("{}: {}", holders, value));
    } else {
      assumptions.settings.push_back({key, value, source, holders});
    }
  }
  return assumptions;
}

}  // namespace spindrift::cli
