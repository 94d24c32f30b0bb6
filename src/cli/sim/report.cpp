#include <algorithm>
#include <functional>

#include "cli/report/page.h"
#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

using sim::real;

LinePlot completion_plot(const std::vector<SimRun>& runs) {
  LinePlot plot{"Flow completion time", {"µs", true}, {"Flows that took no longer, %"}};
  for (const SimRun& run : runs) {
    const std::vector<double>& times_us = run.summary.fct_quantiles_us;
    Series& series = plot.series.emplace_back(Series{run.scenario.name});
    const double top = 100 * real(run.summary.fct_us.count) / real(run.outcome.planned_flows);
    for (std::size_t index = 0; index < times_us.size(); ++index)
      series.points.push_back({times_us[index], top * real(index) / real(times_us.size() - 1)});
  }
  return plot;
}

LinePlot goodput_plot(const std::vector<SimRun>& runs) {
  LinePlot plot{"Goodput of all flows over time", {"µs"}, {"Gb/s"}};
  std::vector<Nanos> spans_ns;
  for (const SimRun& run : runs) {
    const sim::Timeline& timeline = run.outcome.timeline;
    const double span_ns = real(spans_ns.emplace_back(timeline.span_ns()));
    Series& series = plot.series.emplace_back(Series{run.scenario.name});
    if (timeline.bytes().empty()) continue;
    for (std::size_t index = 0; index <= timeline.bytes().size(); ++index) {
      const double bytes = index < timeline.bytes().size() ? real(timeline.bytes()[index]) : 0;
      series.points.push_back({(real(index) + 0.5) * span_ns / kMicrosecond, 8 * bytes / span_ns});
    }
  }
  // One run that waits for a timeout would squeeze the others against the axis.
  plot.x.logarithmic = std::ranges::max(spans_ns) > 8 * std::ranges::min(spans_ns);
  return plot;
}

LinePlot slowdown_plot(const std::vector<SimRun>& runs) {
  LinePlot plot{"Slowdown by flow size, 99th percentile", {"Bytes, up to", true}, {"Times the ideal", true}};
  for (const SimRun& run : runs) {
    Series& series = plot.series.emplace_back(Series{run.scenario.name});
    for (const auto& [up_to_bytes, slowdown] : run.summary.by_size)
      series.points.push_back({real(up_to_bytes), slowdown.p99});
  }
  return plot;
}

BarPlot step_plot(const std::vector<SimRun>& runs, bool is_sweep) {
  BarPlot plot{
      "Where a step's time goes", is_sweep ? "% of the step" : "µs", {"compute", "communication", "waiting"}};
  for (const SimRun& run : runs) {
    if (const auto& times = run.outcome.step_times) {
      // The steps of a sweep differ too much in length to share an axis.
      const double unit_ns = is_sweep ? times->step_ns / 100 : kMicrosecond;
      if (unit_ns == 0) continue;
      plot.bars.push_back(
          {label_of(run, is_sweep),
           {times->compute_ns / unit_ns, times->communication_ns / unit_ns, times->waiting_ns / unit_ns}});
    }
  }
  return plot;
}

LinePlot sweep_plot(const std::vector<SimRun>& runs, std::string title, Axis y,
                    const std::function<std::optional<double>(const SimRun&)>& figure_of_run) {
  LinePlot plot{std::move(title), {"Hosts", true}, std::move(y)};
  for (const SimRun& run : runs) {
    const double hosts = run.scenario.workload.ranks;
    if (std::ranges::count(plot.x.ticks, hosts) == 0) plot.x.ticks.push_back(hosts);
    auto series = std::ranges::find(plot.series, run.scenario.name, &Series::name);
    if (series == plot.series.end()) series = plot.series.insert(series, Series{run.scenario.name});
    if (const std::optional<double> figure = figure_of_run(run)) series->points.push_back({hosts, *figure});
  }
  std::ranges::sort(plot.x.ticks);
  for (Series& series : plot.series) std::ranges::sort(series.points, {}, &Series::Point::x);
  return plot;
}

void add_sweep_plots(const std::vector<SimRun>& runs, Page& page) {
  const auto scaling = [](double sim::Scaling::*field) {
    return [field](const SimRun& run) {
      return run.summary.scaling ? std::optional((*run.summary.scaling).*field) : std::nullopt;
    };
  };
  if (std::ranges::any_of(runs, [](const SimRun& run) { return run.summary.scaling.has_value(); })) {
    LinePlot speed_up = sweep_plot(runs, "Speed-up", {"S(N)", true}, scaling(&sim::Scaling::speed_up));
    Series& linear = speed_up.series.emplace_back(Series{.name = "S(N) = N", .is_reference = true});
    for (const double hosts : speed_up.x.ticks) linear.points.push_back({hosts, hosts});
    page.add_plot(speed_up);
    page.add_plot(sweep_plot(runs, "Efficiency", {"E(N)"}, scaling(&sim::Scaling::efficiency)));
    page.add_plot(
        sweep_plot(runs, "Overhead in Amdahl's law", {"γ(N)", true}, scaling(&sim::Scaling::overhead)));
  }
  page.add_plot(
      sweep_plot(runs, "Flow completion time, 99th percentile", {"µs", true}, [](const SimRun& run) {
        return run.summary.fct_us.count > 0 ? std::optional(run.summary.fct_us.p99) : std::nullopt;
      }));
}

}  // namespace

std::string report_html(const sim::Study& study, const std::vector<SimRun>& runs) {
  Page page(study.title.empty() ? "Spindrift simulation" : study.title);
  for (const std::string& line : describe_runs(runs, study.is_sweep)) page.add_paragraph(line);
  for (const std::string& line : describe_troubles(runs, study.is_sweep)) page.add_warning(line);
  if (study.is_sweep) {
    add_sweep_plots(runs, page);
  } else {
    page.add_plot(completion_plot(runs));
    page.add_plot(goodput_plot(runs));
    if (std::ranges::any_of(runs, [](const SimRun& run) { return run.summary.by_size.size() > 1; }))
      page.add_plot(slowdown_plot(runs));
  }
  if (const BarPlot steps = step_plot(runs, study.is_sweep); !steps.bars.empty()) page.add_plot(steps);

  page.add_heading("Figures");
  page.add_table(study.is_sweep ? sweep_table(runs) : comparison_table(runs));
  page.add_paragraph(
      study.is_sweep
          ? "S(N) is one host's time for the whole problem over the step's, and E(N) = S(N) / N. γ(N) is the "
            "rest "
            "in 1 / S(N) = s + (1 − s) / N + γ(N), where s is the serial share."
          : "A flow is complete when its sender has the last acknowledgement. Slowdown compares that with "
            "the flow "
            "alone, without headers. Link balance is 100% when each switch loads its uplinks equally.");
  return page.html();
}

}  // namespace spindrift::cli
