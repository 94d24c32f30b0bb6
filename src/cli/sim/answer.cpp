#include "cli/sim/answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

// Closer than this, the models do not decide between two networks. A sample is less exact.
constexpr double kLevelMargin = 1.02;
constexpr double kSampledLevelMargin = 1.1;

// Less is better, and what did not finish is last.
double badness_of(const SimRun& run) {
  const std::optional<double> score = score_of(run);
  if (!score) return HUGE_VAL;
  return measure_of(run).more_is_better ? 1 / *score : *score;
}

Contender contender_from(std::vector<const SimRun*> runs) {
  std::ranges::stable_sort(runs, {}, [](const SimRun* run) { return badness_of(*run); });
  Contender contender{.median = runs[runs.size() / 2], .seeds = runs.size()};
  for (const SimRun* run : runs) {
    const std::optional<double> score = score_of(*run);
    if (!score) continue;
    contender.least = contender.finished++ == 0 ? *score : std::min(contender.least, *score);
    contender.most = std::max(contender.most, *score);
  }
  return contender;
}

bool is_level(const Contender& other, const Contest& contest) {
  const Contender& first = contest.ranking.front();
  const std::optional<double> handicap = handicap_of(other, contest);
  const double margin = is_sampled(*other.median) ? kSampledLevelMargin : kLevelMargin;
  return handicap && (*handicap <= margin || (other.least <= first.most && first.least <= other.most));
}

std::string work_of(const SimRun& run) {
  return fmt::format("{} on {} ranks", sim::describe_workload(run.scenario), run.scenario.workload.ranks);
}

// Names only what differs from the other contests.
std::string conditions_of(const SimRun& run, const std::vector<Contest>& contests) {
  const auto differs = [&](const auto& describe) {
    return run.shared_case.empty() && std::ranges::any_of(contests, [&](const Contest& contest) {
             const SimRun& other = *contest.ranking.front().median;
             return describe_swept(other) == describe_swept(run) && describe(other) != describe(run);
           });
  };
  const auto faults_of = [](const SimRun& any) { return sim::describe_faults(any.scenario); };
  Words parts{describe_swept(run), run.shared_case};
  if (differs(work_of)) parts.push_back(work_of(run));
  if (differs(faults_of)) parts.push_back(faults_of(run).empty() ? "healthy" : faults_of(run));
  std::erase(parts, "");
  return join(parts, ", ");
}

std::string names_in(std::span<const Contender> contenders) {
  Words names;
  for (const Contender& contender : contenders) names.push_back(label_in(*contender.median));
  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : join(names, ", ") + " and " + last;
}

}  // namespace

Measure measure_of(const SimRun& run) {
  const sim::Workload& workload = run.scenario.workload;
  if (workload.is_collective()) return {"Time of the collective", "µs"};
  if (workload.in_steps()) return {"Time of a step", "µs"};
  if (!workload.listed) return {"Mean completion time", "µs"};
  if (workload.listed->has_endless_flows()) return {"Goodput of all flows", "Gb/s", true};
  return {"Time until the last flow ends", "µs"};
}

std::optional<double> score_of(const SimRun& run) {
  if (!has_finished(run)) return std::nullopt;
  if (run.outcome.collective) return run.outcome.collective->total_ns / kMicrosecond;
  if (run.outcome.step_times) return run.outcome.step_times->step_ns / kMicrosecond;
  if (!run.scenario.workload.listed) return run.summary.fct_us.mean;
  return measure_of(run).more_is_better ? run.summary.goodput_gbps : run.summary.span_us;
}

std::string describe_score(const SimRun& run, double score) {
  return measure_of(run).more_is_better ? format_figure(score) + " Gb/s"
                                        : sim::describe_time(score * kMicrosecond);
}

std::vector<Contender> contenders_of(const std::vector<SimRun>& runs) {
  std::map<std::size_t, std::vector<const SimRun*>> variants;
  for (const SimRun& run : runs) variants[run.variant].push_back(&run);
  std::vector<Contender> contenders;
  contenders.reserve(variants.size());
  for (const auto& [variant, seeds] : variants) contenders.push_back(contender_from(seeds));
  return contenders;
}

std::vector<Contest> contests_of(const std::vector<Contender>& contenders) {
  std::vector<Contest> contests;
  std::map<Words, std::size_t> places;
  for (const Contender& contender : contenders) {
    const SimRun& run = *contender.median;
    const Words key{describe_swept(run), run.shared_case, work_of(run), sim::describe_faults(run.scenario)};
    const auto [place, added] = places.try_emplace(key, contests.size());
    if (added) contests.emplace_back();
    contests[place->second].ranking.push_back(contender);
  }
  for (Contest& contest : contests) {
    std::ranges::stable_sort(contest.ranking, {},
                             [](const Contender& any) { return badness_of(*any.median); });
    while (contest.level < contest.ranking.size() && is_level(contest.ranking[contest.level], contest))
      ++contest.level;
    contest.conditions = conditions_of(*contest.ranking.front().median, contests);
  }
  return contests;
}

std::optional<double> handicap_of(const Contender& contender, const Contest& contest) {
  const double own = badness_of(*contender.median);
  const double best = badness_of(*contest.ranking.front().median);
  if (std::isinf(own)) return std::nullopt;
  return best > 0 ? own / best : 1;
}

std::string verdict_of(const Contest& contest) {
  const std::span<const Contender> all = contest.ranking;
  const auto finished = static_cast<std::size_t>(std::ranges::count_if(
      all, [&](const Contender& any) { return handicap_of(any, contest).has_value(); }));
  Words sentences;
  if (finished > 0) {
    const SimRun& best = *all.front().median;
    const std::string leaders = names_in(all.first(contest.level));
    const std::string figure = describe_score(best, *score_of(best));
    sentences.push_back(all.size() == 1     ? fmt::format("{}: {}.", leaders, figure)
                        : contest.level > 1 ? fmt::format("{} are level and fastest, at {}.", leaders, figure)
                                            : fmt::format("{} is fastest, at {}.", leaders, figure));
  }
  Words slower;
  for (const Contender& other : all.subspan(contest.level, finished - contest.level)) {
    slower.push_back(fmt::format("{} {}{:.{}f}{}", label_in(*other.median), slower.empty() ? "takes " : "",
                                 *handicap_of(other, contest), *handicap_of(other, contest) < 10 ? 2 : 1,
                                 slower.empty() ? " times as long" : " times"));
  }
  if (!slower.empty()) sentences.push_back(join(slower, ", ") + ".");
  if (finished < all.size()) sentences.push_back(names_in(all.subspan(finished)) + " did not finish.");
  return join(sentences, " ");
}

}  // namespace spindrift::cli
