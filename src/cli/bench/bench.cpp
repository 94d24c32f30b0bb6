#include "cli/bench/bench.h"

#include <fmt/format.h>

#include "cli/bench/far_end.h"
#include "cli/bench/listener.h"
#include "cli/bench/output.h"
#include "cli/bench/session.h"
#include "cli/cluster/token.h"
#include "cli/report/destinations.h"
#include "cli/run/preflight.h"
#include "cli/system/process.h"
#include "cli/system/terminal.h"

namespace spindrift::cli::bench {
namespace {

// libfabric would only say that there is no such provider.
Result<> check_own_provider() {
  return check_settings(current_environment())
      .and_then([] { return find_provider(own_executable()); })
      .and_then(check_provider);
}

Results measure_where_told(const Options& options, const Plan& plan) {
  if (plan.host.empty()) return measure_all(plan, std::nullopt);
  const Result<std::string> token = given_token();
  if (!token) throw BenchError(token.error().message);
  if (token->empty()) {
    const FarEnd far_end(plan, options.ssh);
    return measure_all(plan, far_end.listening());
  }
  try {
    return measure_all(plan, Listening{plan.host, plan.port, *token});
  } catch (const BenchError& failure) {
    throw BenchError(fmt::format("{}. With {} set, start `spindrift bench --listen` there yourself",
                                 failure.what(), kTokenVariable));
  }
}

Result<int> measure_and_show(const Options& options, const Plan& plan) {
  for (const std::string& path : {options.csv_path, options.report_path}) {
    if (const Result<> writable = check_writable(path); !writable) return tl::unexpected(writable.error());
  }
  const Results results = measure_where_told(options, plan);

  std::vector<Result<>> outcomes{print_results(options.json ? results_json(results) : results_text(results))};
  // A run that measured nothing leaves an earlier one's files alone.
  if (std::ranges::any_of(results.providers,
                          [](const Measured& measured) { return !measured.points.empty(); })) {
    if (!options.csv_path.empty()) outcomes.push_back(write_file(options.csv_path, results_csv(results)));
    if (!options.report_path.empty())
      outcomes.push_back(write_file(options.report_path, report_html(results)));
  }
  for (const Measured& measured : results.providers) {
    if (!measured.error.empty())
      outcomes.emplace_back(fail(fmt::format("{}: {}", measured.provider, measured.error)));
  }
  int status = 0;
  for (const Result<>& outcome : outcomes) {
    if (outcome) continue;
    tell(outcome.error().message);
    status = 1;
  }
  return status;
}

}  // namespace

Result<int> run_benchmark(const Options& options) try {
  const Plan plan = make_plan(options);
  if (options.is_agent) {
    serve_as_far_end(plan);
    return 0;
  }
  if (contains(plan.providers, "spindrift")) {
    if (const Result<> usable = check_own_provider(); !usable) return tl::unexpected(usable.error());
  }
  if (!options.listen) return measure_and_show(options, plan);
  listen_for_one_run(plan, options.bind_address);
  return 0;
} catch (const BenchError& failure) {
  return fail(printable(failure.what()));
}

}  // namespace spindrift::cli::bench
