#pragma once

// Which network is fastest, by how much, and why.

#include <string>
#include <vector>

#include "cli/sim/runs.h"
#include "cli/system/text.h"

namespace spindrift::cli {

// The runs of one variant, which differ in their seeds.
struct Contender {
  const SimRun* median = nullptr;  // it stands for them in tables and plots
  std::size_t seeds = 0;
  std::size_t finished = 0;
  // Of the measure, among the finished runs.
  double least = 0;
  double most = 0;
};

// The variants that did the same work under the same conditions.
struct Contest {
  std::string conditions;          // that set it apart from the others
  std::vector<Contender> ranking;  // the fastest first
  std::size_t level = 0;           // so many of them cannot be told apart from the first
};

// What networks are ranked by.
struct Measure {
  std::string_view name;
  std::string_view unit;
  bool more_is_better = false;
};

Measure measure_of(const SimRun& run);
// Nothing for a run that did not finish.
std::optional<double> score_of(const SimRun& run);
std::string describe_score(const SimRun& run, double score);

// In the order of the runs.
std::vector<Contender> contenders_of(const std::vector<SimRun>& runs);
std::vector<Contest> contests_of(const std::vector<Contender>& contenders);

// How many times as long as the fastest it takes.
std::optional<double> handicap_of(const Contender& contender, const Contest& contest);
std::string verdict_of(const Contest& contest);
// Those of the fastest, of the first that is slower, and of the last.
Words main_reasons(const Contest& contest);
// What held the run back, judged by what was busiest in it.
std::string reason_for(const SimRun& run);

}  // namespace spindrift::cli
