#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "cli/report/page.h"
#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

using sim::real;

// Each is the median of its seeds.
using Runs = std::vector<std::reference_wrapper<const SimRun>>;

// Beyond this, the rankings follow the plots, and the page opens with the main reasons alone.
constexpr std::size_t kMostLeadingRankings = 2;

LinePlot completion_plot(const Runs& runs) {
  LinePlot plot{"Flow completion time", {"µs", true}, {"Flows that took no longer, %"}};
  for (const SimRun& run : runs) {
    const std::vector<double>& times_us = run.summary.fct_quantiles_us;
    Series& series = plot.series.emplace_back(Series{run.label});
    const double top = 100 * real(run.summary.fct_us.count) / real(run.outcome.planned_flows);
    for (std::size_t index = 0; index < times_us.size(); ++index)
      series.points.push_back({times_us[index], top * real(index) / real(times_us.size() - 1)});
  }
  return plot;
}

LinePlot goodput_plot(const Runs& runs) {
  LinePlot plot{"Goodput of all flows over time", {"µs"}, {"Gb/s"}};
  std::vector<Nanos> spans_ns;
  for (const SimRun& run : runs) {
    const sim::Timeline& timeline = run.outcome.timeline;
    const double span_ns = real(spans_ns.emplace_back(timeline.span_ns()));
    Series& series = plot.series.emplace_back(Series{run.label});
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

LinePlot slowdown_plot(const Runs& runs) {
  LinePlot plot{"Slowdown by flow size, 99th percentile", {"Bytes, up to", true}, {"Times the ideal", true}};
  for (const SimRun& run : runs) {
    Series& series = plot.series.emplace_back(Series{run.label});
    for (const auto& [up_to_bytes, slowdown] : run.summary.by_size)
      series.points.push_back({real(up_to_bytes), slowdown.p99});
  }
  return plot;
}

BarPlot step_plot(const Runs& runs, bool is_sweep) {
  BarPlot plot{
      "Where a step's time goes", is_sweep ? "% of the step" : "µs", {"compute", "communication", "waiting"}};
  for (const SimRun& run : runs) {
    if (const auto& times = run.outcome.step_times) {
      // The steps of a sweep differ too much in length to share an axis.
      const double unit_ns = is_sweep ? times->step_ns / 100 : kMicrosecond;
      if (unit_ns == 0) continue;
      plot.bars.push_back(
          {label_of(run),
           {times->compute_ns / unit_ns, times->communication_ns / unit_ns, times->waiting_ns / unit_ns}});
    }
  }
  return plot;
}

BarPlot ranking_plot(const Contest& contest) {
  const Measure measure = measure_of(*contest.ranking.front().median);
  const bool has_bus = contest.ranking.front().median->outcome.collective.has_value();
  const std::string title = has_bus ? "Bus bandwidth" : std::string(measure.name);
  BarPlot plot{contest.conditions.empty() ? title : title + ": " + contest.conditions,
               fmt::format("{}; {} is better", has_bus ? "GB/s" : measure.unit,
                           has_bus || measure.more_is_better ? "more" : "less"),
               {title}};
  for (const Contender& contender : contest.ranking) {
    const SimRun& run = *contender.median;
    const std::optional<double> score = score_of(run);
    BarPlot::Bar& bar =
        plot.bars.emplace_back(BarPlot::Bar{label_in(run) + (score ? "" : " (did not finish)")});
    if (!score) continue;
    const auto shown = [&](double figure) {
      return has_bus && run.summary.collective ? run.summary.collective->bus * *score / figure : figure;
    };
    bar.values = {shown(*score)};
    if (contender.finished < 2) continue;
    bar.least = shown(contender.least);
    bar.most = shown(contender.most);
  }
  return plot;
}

// Along the first setting that is swept, with a line for each value of the others.
using PointOf = std::function<Series::Point(const Contender&)>;

LinePlot sweep_plot(const std::vector<Contender>& contenders, std::string title, Axis y,
                    const PointOf& point_of) {
  const SimRun& first = *contenders.front().median;
  const std::string_view unit = first.swept[0].unit;
  LinePlot plot{
      std::move(title), {axis_name(first, 0) + (unit.empty() ? "" : ", " + std::string(unit))}, std::move(y)};
  for (const Contender& contender : contenders) {
    const SimRun& run = *contender.median;
    std::string name = run.label;
    for (const sim::Swept& other : std::span(run.swept).subspan(1)) name += ", " + other.text;
    auto series = std::ranges::find(plot.series, name, &Series::name);
    if (series == plot.series.end()) series = plot.series.insert(series, Series{name});
    Series::Point& point = series->points.emplace_back(point_of(contender));
    point.x = *run.swept[0].number;
    if (std::ranges::count(plot.x.ticks, point.x) == 0) plot.x.ticks.push_back(point.x);
  }
  std::ranges::sort(plot.x.ticks);
  plot.x.logarithmic = plot.x.ticks.front() > 0 && plot.x.ticks.back() >= 4 * plot.x.ticks.front();
  for (Series& series : plot.series) std::ranges::sort(series.points, {}, &Series::Point::x);
  return plot;
}

template <typename Figures>
PointOf field_of(std::optional<Figures> sim::Summary::*figures, double Figures::*field) {
  return [=](const Contender& contender) {
    const std::optional<Figures>& found = contender.median->summary.*figures;
    return Series::Point{.y = found ? (*found).*field : NAN};
  };
}

void add_sweep_plots(const std::vector<Contender>& contenders, Page& page) {
  using sim::Summary;
  const SimRun& first = *contenders.front().median;
  const Measure measure = measure_of(first);
  page.add_plot(sweep_plot(
      contenders, std::string(measure.name), {std::string(measure.unit), !measure.more_is_better},
      [](const Contender& any) {
        const double score = score_of(*any.median).value_or(NAN);
        return any.finished > 1 ? Series::Point{0, score, any.least, any.most} : Series::Point{0, score};
      }));
  if (first.scenario.workload.is_collective())
    page.add_plot(sweep_plot(contenders, "Bus bandwidth", {"GB/s"},
                             field_of(&Summary::collective, &sim::Bandwidths::bus)));
  if (first.swept[0].key == "workload.ranks" && first.scenario.workload.compute_ns > 0) {
    LinePlot speed_up = sweep_plot(contenders, "Speed-up", {"S(N)", true},
                                   field_of(&Summary::scaling, &sim::Scaling::speed_up));
    Series& linear = speed_up.series.emplace_back(Series{.name = "S(N) = N", .is_reference = true});
    for (const double hosts : speed_up.x.ticks) linear.points.push_back({hosts, hosts});
    page.add_plot(speed_up);
    page.add_plot(sweep_plot(contenders, "Efficiency", {"E(N)"},
                             field_of(&Summary::scaling, &sim::Scaling::efficiency)));
    page.add_plot(sweep_plot(contenders, "Overhead in Amdahl's law", {"γ(N)", true},
                             field_of(&Summary::scaling, &sim::Scaling::overhead)));
  }
  page.add_plot(
      sweep_plot(contenders, "Flow completion time, 99th percentile", {"µs", true},
                 [](const Contender& any) { return Series::Point{.y = any.median->summary.fct_us.p99}; }));
}

void add_plots(const std::vector<Contender>& contenders, const std::vector<Contest>& contests, Page& page) {
  Runs runs;
  for (const Contender& contender : contenders) runs.emplace_back(*contender.median);
  const SimRun& first = runs.front();
  if (!first.swept.empty() && first.swept[0].number) {
    add_sweep_plots(contenders, page);
  } else {
    std::vector<BarPlot> plots;
    for (const Contest& contest : contests) {
      if (contest.ranking.size() > 1 && contest.level > 0) plots.push_back(ranking_plot(contest));
    }
    for (BarPlot& plot : plots) {
      // No bus is faster than its links, so all fit on one axis. Times may differ by any factor.
      for (const SimRun& run : runs) {
        if (run.outcome.collective && run.summary.collective)
          plot.reach = std::max(plot.reach, run.summary.collective->bus);
      }
      page.add_plot(plot);
    }
  }
  // The flows of a collective are the slices of its sample, which say little.
  if (first.swept.empty() && !first.scenario.workload.is_collective()) {
    page.add_plot(completion_plot(runs));
    page.add_plot(goodput_plot(runs));
    if (std::ranges::any_of(runs, [](const SimRun& run) { return run.summary.by_size.size() > 1; }))
      page.add_plot(slowdown_plot(runs));
  }
  if (const BarPlot steps = step_plot(runs, !first.swept.empty()); !steps.bars.empty()) page.add_plot(steps);
}

Words notes_on(const std::vector<SimRun>& runs) {
  Words notes{
      "A flow is complete when its sender has the last acknowledgement. Slowdown compares that with the flow "
      "alone, without headers. Link balance is 100% when each switch loads its uplinks equally."};
  const auto add_if = [&](const std::function<bool(const SimRun&)>& applies, const char* note) {
    if (std::ranges::any_of(runs, applies)) notes.emplace_back(note);
  };
  add_if([](const SimRun& run) { return run.summary.scaling.has_value(); },
         "S(N) is one host's time for the whole problem over the step's, and E(N) = S(N) / N. γ(N) is the "
         "rest in "
         "1 / S(N) = s + (1 − s) / N + γ(N), where s is the serial share.");
  add_if([](const SimRun& run) { return run.summary.collective.has_value(); },
         "As in nccl-tests, algbw is the size over the time, and busbw is that times (N − 1) / N, doubled "
         "for an all-reduce.");
  add_if(is_sampled,
         "Only the share of the collective that the table gives was simulated, and the rest is extrapolated "
         "at the pace of "
         "the slowest NIC. The figures of flows, drops and pauses are those of that sample.");
  add_if([&](const SimRun& run) { return std::ranges::count(runs, run.variant, &SimRun::variant) > 1; },
         "The figures are those of the median seed. Whiskers span all seeds that finished.");
  return notes;
}

}  // namespace

std::string report_html(const sim::Study& study, const std::vector<SimRun>& runs) {
  const std::vector<Contender> contenders = contenders_of(runs);
  const std::vector<Contest> contests = contests_of(contenders);
  Page page(study.title.empty() ? "Spindrift simulation" : study.title);
  const auto add_rankings = [&] {
    for (const Contest& contest : contests) {
      if (!contest.conditions.empty()) page.add_subheading(contest.conditions);
      page.add_table(ranking_table(contest), Alignment::kLeft);
    }
  };
  for (const Contest& contest : contests)
    page.add_finding(contest.conditions, verdict_of(contest),
                     contests.size() > kMostLeadingRankings ? main_reasons(contest) : Words());
  if (std::ranges::any_of(
          runs, [](const SimRun& run) { return run.scenario.transport == sim::TransportKind::kSrd; })) {
    page.add_paragraph(
        "The EFA-like NIC runs SRD in hardware, and installing Spindrift does not give you one. Spindrift "
        "runs the "
        "same protocol on kernel sockets, and pays for the host's processor as TCP does.");
  }
  if (contests.size() <= kMostLeadingRankings) add_rankings();
  add_plots(contenders, contests, page);
  if (contests.size() > kMostLeadingRankings) {
    page.add_heading("Rankings");
    add_rankings();
  }

  page.add_heading("Figures");
  for (const std::string& line : describe_troubles(runs)) page.add_warning(line);
  page.add_table(figures_table(contenders));
  for (const std::string& note : notes_on(runs)) page.add_paragraph(note);

  page.add_heading("Assumptions");
  for (const std::string& line : describe_runs(runs)) page.add_paragraph(line);
  const Assumptions assumptions = gather_assumptions(contenders);
  page.add_table(assumptions.settings, Alignment::kLeft);
  for (const std::string& line : assumptions.models) page.add_paragraph(line);
  return page.html();
}

}  // namespace spindrift::cli
