// The results in words, and as a terminal shows them.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

// Beyond this, the reasons are left to the report and the JSON.
constexpr std::size_t kMostExplainedContests = 6;

std::string describe_seeds(const std::vector<SimRun>& runs) {
  std::set<std::uint64_t> seeds;
  for (const SimRun& run : runs) seeds.insert(run.scenario.seed);
  if (seeds.size() > 1 && *seeds.rbegin() - *seeds.begin() + 1 == seeds.size())
    return fmt::format("seeds {} to {}", *seeds.begin(), *seeds.rbegin());
  return fmt::format("seed{} {}", seeds.size() > 1 ? "s" : "", fmt::join(seeds, ", "));
}

std::string assumptions_text(const Assumptions& assumptions) {
  return format_table(assumptions.settings, Alignment::kLeft) + join(assumptions.models, "\n") + "\n";
}

std::string answer_text(const std::vector<Contest>& contests) {
  std::string text;
  for (const Contest& contest : contests) {
    const bool explains = contests.size() <= kMostExplainedContests;
    if (explains || text.empty()) text += '\n';
    text += fmt::format("{}{}{}\n", contest.conditions, contest.conditions.empty() ? "" : ": ",
                        verdict_of(contest));
    for (const Contender& contender : contest.ranking) {
      if (explains || !has_finished(*contender.median))
        text += fmt::format("  {}: {}\n", label_in(*contender.median), reason_for(*contender.median));
    }
  }
  return text;
}

}  // namespace

std::string_view name_of(sim::Outcome::End end) {
  constexpr std::array<std::string_view, 5> kNames{"completed", "deadlock", "livelock", "gave up",
                                                   "time limit"};
  return kNames[static_cast<std::size_t>(end)];
}

std::string describe_swept(const SimRun& run) {
  Words parts;
  for (const sim::Swept& swept : run.swept) {
    const bool is_plain = swept.key.starts_with("fabric.") || swept.key.starts_with("workload.");
    parts.push_back(swept.key.substr(is_plain ? swept.key.find('.') + 1 : 0) + " = " + swept.text);
  }
  return join(parts, ", ");
}

std::string label_of(const SimRun& run) {
  std::string label = run.label;
  for (const sim::Swept& swept : run.swept) label += ", " + swept.text;
  return label;
}

std::string label_in(const SimRun& run) {
  return run.shared_case.empty() ? run.label : std::string(sim::network_name(run.scenario.transport));
}

Words describe_runs(const std::vector<SimRun>& runs) {
  Words lines;
  const auto add = [&](const std::string& line) {
    if (!contains(lines, line)) lines.push_back(line);
  };
  for (const SimRun& run : runs) add("Fabric: " + sim::describe_fabric(run.scenario));
  for (const SimRun& run : runs) {
    if (const std::string faults = sim::describe_faults(run.scenario); !faults.empty())
      add(fmt::format("Faults{}{}: {}", run.shared_case.empty() ? "" : " of ", run.shared_case, faults));
  }
  const std::string seeds = describe_seeds(runs);
  for (const SimRun& run : runs) {
    const bool sweeps_ranks = std::ranges::count(run.swept, "workload.ranks", &sim::Swept::key) > 0;
    const std::string ranks = fmt::format(", on {} {}", run.scenario.workload.ranks,
                                          run.scenario.shape.gpus.per_host > 1 ? "GPUs" : "hosts");
    add(fmt::format("Workload: {}{}; {}", sim::describe_workload(run.scenario), sweeps_ranks ? "" : ranks,
                    seeds));
  }
  return lines;
}

Words describe_troubles(const std::vector<SimRun>& runs) {
  Words lines;
  for (const SimRun& run : runs) {
    if (has_finished(run)) continue;
    const bool has_siblings = std::ranges::count(runs, run.variant, &SimRun::variant) > 1;
    lines.push_back(fmt::format("{}{}: {}: {}", label_of(run),
                                has_siblings ? fmt::format(", seed {}", run.scenario.seed) : "",
                                name_of(run.outcome.end), run.outcome.cause));
  }
  return lines;
}

// The answer comes last, where the screen stops.
std::string results_text(const sim::Study& study, const std::vector<SimRun>& runs) {
  const std::vector<Contender> contenders = contenders_of(runs);
  return fmt::format("{}{}{}\n\n{}\n{}{}", study.title, study.title.empty() ? "" : "\n",
                     join(describe_runs(runs), "\n"), assumptions_text(gather_assumptions(contenders)),
                     format_table(figures_table(contenders)), answer_text(contests_of(contenders)));
}

}  // namespace spindrift::cli
