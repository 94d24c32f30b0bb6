#include "cli/sim/sim.h"

#include <fmt/format.h>

#include "cli/report/destinations.h"
#include "cli/sim/output.h"
#include "cli/sim/scenario_file.h"
#include "cli/system/files.h"
#include "cli/system/terminal.h"

namespace spindrift::cli {
namespace {

Result<sim::Study> study_from(const SimOptions& options) {
  try {
    sim::StudyRequest request;
    if (!options.scenario_path.empty()) read_scenario_file(options.scenario_path, request);
    for (const auto& [key, text] : options.settings) {
      if (text)
        request.flags.settings.set(key,
                                   {.name = std::string(sim::find_setting(key, "").flag), .text = *text});
    }
    for (const auto& [key, text] : options.measured_hosts)
      request.measured_hosts.set(key, {key, text, "--host-costs"});
    for (const std::string& text : options.sweeps)
      request.flags.sweeps.push_back(sim::parse_sweep(text, "--sweep"));
    for (const std::string& text : options.faults)
      request.flags.faults.push_back(sim::parse_fault(text, "--fault"));
    return sim::plan_study(request);
  } catch (const sim::InputError& error) {
    const Words& defects = error.defects();
    for (std::size_t index = 0; index + 1 < defects.size(); ++index) tell(printable(defects[index]));
    return fail(printable(defects.back()));
  }
}

Result<> save_flows(const std::string& path, const std::vector<SimRun>& runs) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return fail_with_errno("cannot write " + path);
  write_flows_csv(runs, file);
  const bool failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || failed) return fail_with_errno("cannot write " + path);
  return {};
}

}  // namespace

Result<> run_simulations(const SimOptions& options) {
  const Result<sim::Study> study = study_from(options);
  if (!study) return tl::unexpected(study.error());
  std::vector<SimRun> runs;
  for (std::size_t point = 0; point < study->points.size(); ++point) {
    if (options.point.value_or(point) == point) runs.push_back({study->points[point], point});
  }
  if (runs.empty())
    return fail(
        fmt::format("there is no point {}: they run from 0 to {}", *options.point, study->points.size() - 1));
  if (options.list_points) {
    std::string lines;
    for (const SimRun& run : runs) {
      lines += fmt::format("{}\t{}\t{}\t{}\t{}\n", run.point, run.scenario.workload.ranks, run.name,
                           run.scenario.seed, describe_swept(run));
    }
    return print_results(lines);
  }
  for (const std::string& path : {options.csv_path, options.report_path}) {
    if (Result<> writable = check_writable(path); !writable) return writable;
  }

  for (const std::string& note : study->notes) tell(note);
  simulate_all(runs, options.threads, !options.csv_path.empty());

  if (options.json) {
    for (const std::string& line : describe_troubles(runs)) tell(line);
  }
  // Whichever of them fails, the others still keep the work.
  const Result<> printed = print_results(options.json ? results_json(runs) : results_text(*study, runs));
  const Result<> saved = options.csv_path.empty() ? Result<>() : save_flows(options.csv_path, runs);
  const Result<> reported =
      options.report_path.empty() ? Result<>() : write_file(options.report_path, report_html(*study, runs));
  return !printed ? printed : !saved ? saved : reported;
}

}  // namespace spindrift::cli
