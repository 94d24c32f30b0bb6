#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "cli/bench/output.h"
#include "cli/report/page.h"

namespace spindrift::cli::bench {
namespace {

using FigureOf = std::function<std::optional<double>(const ResultPoint&)>;

LinePlot plot_by_size(const Results& results, Operation operation, std::string title, Axis y,
                      const FigureOf& figure_of) {
  LinePlot plot{std::move(title), {.label = "Bytes", .logarithmic = true, .binary = true}, std::move(y)};
  for (const Measured& measured : results.providers) {
    Series& series = plot.series.emplace_back(Series{measured.provider});
    for (const ResultPoint& point : measured.points) {
      if (const auto figure = point.operation == operation ? figure_of(point) : std::nullopt)
        series.points.push_back({static_cast<double>(point.bytes), *figure});
    }
  }
  return plot;
}

void add_fitted_curves(const Results& results, Operation operation, LinePlot& plot) {
  constexpr int kSteps = 48;
  for (std::size_t index = 0; index < results.providers.size(); ++index) {
    const std::optional<HockneyFit> fit = results.providers[index].fit(operation);
    if (!fit || !fit->is_good()) continue;
    const double least = plot.series[index].points.front().x;
    const double most = plot.series[index].points.back().x;
    for (int step = 0; step <= kSteps; ++step) {
      const double bytes = std::min(most, least * std::pow(most / least, static_cast<double>(step) / kSteps));
      plot.series[index].model.push_back({bytes, fit->time_us(bytes)});
    }
  }
}

void add_operation(const Results& results, Operation operation, Page& page) {
  const Table table = figures_table(results, operation);
  if (table.size() == 1) return;
  page.add_heading(describe(operation));
  LinePlot median =
      plot_by_size(results, operation, "Median latency, with each good fit dashed", {"µs", true},
                   [](const ResultPoint& point) { return point.latency_us[kMedian]; });
  add_fitted_curves(results, operation, median);
  page.add_plot(median);
  const LinePlot tail = plot_by_size(results, operation, "99th percentile of latency", {"µs", true},
                                     [](const ResultPoint& point) { return point.latency_us[kP99]; });
  // Short runs have too few samples for it.
  if (std::ranges::any_of(tail.series, [](const Series& series) { return !series.points.empty(); }))
    page.add_plot(tail);
  page.add_plot(plot_by_size(results, operation, "Bandwidth", {"Gb/s"}, &ResultPoint::gbps));
  page.add_plot(
      plot_by_size(results, operation, "Rate", {"Operations a second", true}, &ResultPoint::per_second));
  page.add_table(table);
  if (const std::string legend = ratio_legend(results); !legend.empty()) page.add_paragraph(legend);
}

}  // namespace

std::string report_html(const Results& results) {
  Page page("Spindrift benchmark");
  if (const Words verdict = verdict_against_tcp(results); !verdict.empty()) {
    page.add_heading(verdict.front());
    for (const std::string& line : std::span(verdict).subspan(1)) page.add_paragraph(line);
  }
  for (const std::string& line : describe_setting(results)) page.add_paragraph(line);
  for (const Measured& measured : results.providers) {
    if (!measured.error.empty()) page.add_warning(fmt::format("{}: {}", measured.provider, measured.error));
  }
  if (const Table fits = fits_table(results); fits.size() > 1) {
    page.add_heading("Hockney's model");
    page.add_paragraph("The median latency of n bytes, as α + β n. At n½ bytes the two terms are equal.");
    page.add_table(fits);
    if (const std::string warning = poor_fit_warning(results); !warning.empty()) page.add_warning(warning);
    if (const std::string hint = simulator_hint(results); !hint.empty()) page.add_paragraph(hint);
  }
  for (const Operation operation : results.plan.operations) add_operation(results, operation, page);
  page.add_paragraph(
      fmt::format("Each figure is from a run of about {:g} ms. Bandwidth and rate have up to {} operations "
                  "under way. A percentile "
                  "is left out where there were too few samples.",
                  static_cast<double>(results.plan.time_ns) / kMillisecond, results.plan.window));
  return page.html();
}

}  // namespace spindrift::cli::bench
