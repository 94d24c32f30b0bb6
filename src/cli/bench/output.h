#pragma once

#include "cli/bench/results.h"
#include "cli/report/table.h"

namespace spindrift::cli::bench {

// Between which hosts, and for each provider over what.
Words describe_setting(const Results& results);
std::string describe(Operation operation);
// The flags that give the simulator the first good fit for messages; empty without one.
std::string simulator_hint(const Results& results);
// Empty when every fit is good.
std::string poor_fit_warning(const Results& results);

// What the tables' ratios mean; empty when there are none.
std::string ratio_legend(const Results& results);
// A plain sentence, and then its evidence. Empty unless both Spindrift and TCP were asked for.
Words verdict_against_tcp(const Results& results);

// Each has only its heading when there is nothing to show.
Table figures_table(const Results& results, Operation operation);
Table fits_table(const Results& results);

std::string results_text(const Results& results);
std::string results_csv(const Results& results);
std::string results_json(const Results& results);
std::string report_html(const Results& results);

}  // namespace spindrift::cli::bench
