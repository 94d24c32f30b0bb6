#include "cli/report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace spindrift::cli {
namespace {

// From Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array<std::string_view, 7> kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                   "#e69f00", "#56b4e9", "#8c6d31"};
constexpr std::string_view kReferenceColour = "#888";
constexpr double kPlotWidth = 520;
constexpr double kPlotRight = kPlotWidth - 20;
constexpr double kPlotTop = 10;
constexpr double kAxisRoom = 44;
constexpr std::size_t kMostMarkedPoints = 30;

std::string tick_label(double value) {
  for (const auto& [factor, prefix] : {std::pair(1e9, "G"), std::pair(1e6, "M")}) {
    if (std::abs(value) >= factor) return fmt::format("{:.4g}{}", value / factor, prefix);
  }
  return std::abs(value) >= 1e4 && std::fmod(value, 100) == 0 ? fmt::format("{:g}k", value / 1e3)
                                                              : fmt::format("{:g}", value);
}

std::string binary_label(double value) {
  for (const auto& [factor, prefix] :
       {std::pair(0x1p30, "Gi"), std::pair(0x1p20, "Mi"), std::pair(0x1p10, "Ki")}) {
    if (value >= factor) return fmt::format("{:g}{}", value / factor, prefix);
  }
  return fmt::format("{:g}", value);
}

// Maps values to one direction of the picture.
class Scale {
 public:
  Scale(const Axis& axis, std::vector<double> values, double from, double to)
      : logarithmic_(axis.logarithmic),
        binary_(axis.logarithmic && axis.binary),
        ticks_(axis.ticks),
        from_(from),
        to_(to) {
    std::erase_if(values, [&](double value) { return !takes(value); });
    if (values.empty()) values = {1};
    const auto [least, most] = std::ranges::minmax(values);
    if (ticks_.empty() && binary_) choose_binary_ticks(least, most);
    if (ticks_.empty()) logarithmic_ ? choose_log_ticks(least, most) : choose_linear_ticks(least, most);
    least_ = level(std::min(least, ticks_.front()));
    span_ = level(std::max(most, ticks_.back())) - least_;
  }

  bool takes(double value) const { return std::isfinite(value) && (!logarithmic_ || value > 0); }
  double operator()(double value) const {
    return from_ + (to_ - from_) * (span_ > 0 ? (level(value) - least_) / span_ : 0.5);
  }
  const std::vector<double>& ticks() const { return ticks_; }
  std::string label(double tick) const { return binary_ ? binary_label(tick) : tick_label(tick); }

 private:
  double level(double value) const { return logarithmic_ ? std::log10(value) : value; }

  void choose_linear_ticks(double least, double most) {
    least = std::min(least, 0.0);
    if (most <= least) most = least + 1;
    const double rough = (most - least) / 6;
    const double decade = std::pow(10, std::floor(std::log10(rough)));
    const double step = decade * (rough <= decade       ? 1
                                  : rough <= 2 * decade ? 2
                                  : rough <= 5 * decade ? 5
                                                        : 10);
    for (long index = std::lround(std::floor(least / step));
         ticks_.empty() || ticks_.back() < most * (1 - 1e-9);)
      ticks_.push_back(static_cast<double>(index++) * step);
  }

  void choose_log_ticks(double least, double most) {
    const bool fine = most / least < 200;
    for (int power = static_cast<int>(std::floor(std::log10(least))); ticks_.empty() || ticks_.back() < most;
         ++power) {
      for (const double multiple : fine ? std::vector<double>{1, 2, 5} : std::vector<double>{1}) {
        const double tick = multiple * std::pow(10, power);
        if (tick <= least) ticks_.clear();
        if (ticks_.empty() || ticks_.back() < most) ticks_.push_back(tick);
      }
    }
  }

  void choose_binary_ticks(double least, double most) {
    const int first = std::ilogb(least);
    const int last = std::ilogb(most);
    for (int power = first; power <= last; power += (last - first) / 10 + 1)
      ticks_.push_back(std::ldexp(1, power));
  }

  bool logarithmic_;
  bool binary_;
  std::vector<double> ticks_;
  double from_;
  double to_;
  double least_ = 0;
  double span_ = 0;
};

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape_html(text));
}

std::string horizontal_axis(const Scale& scale, std::string_view label, double left, double bottom) {
  std::string svg;
  for (const double tick : scale.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{:.1f} {}V{}"/>)", scale(tick), kPlotTop, bottom);
    svg += svg_text(scale(tick), bottom + 16, "middle", scale.label(tick));
  }
  return svg + svg_text((left + kPlotRight) / 2, bottom + 36, "middle", label);
}

std::string legend_entry(std::string_view name, std::string_view colour) {
  return fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", colour, escape_html(name));
}

std::string figure_of(std::string_view title, double height, std::string_view svg, std::string_view legend) {
  return fmt::format(R"(<figure><figcaption>{0}</figcaption><div class="legend">{1}</div>)"
                     R"(<svg viewBox="0 0 {2} {3}" role="img" aria-label="{0}">{4}</svg></figure>)"
                     "\n",
                     escape_html(title), legend, kPlotWidth, height, svg);
}

std::string draw_series(const Series& series, std::string_view colour, bool dashed, const Scale& x,
                        const Scale& y) {
  std::string corners;
  std::string marks;
  for (const Series::Point& point : series.points) {
    if (!x.takes(point.x) || !y.takes(point.y)) continue;
    corners += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
    if (y.takes(point.least_y)) {
      marks += fmt::format(R"(<path d="M{0:.1f} {1:.1f}h8m-4 0V{2:.1f}m-4 0h8" fill="none" stroke="{3}"/>)",
                           x(point.x) - 4, y(point.least_y), y(point.most_y), colour);
    }
    if (series.is_reference || series.points.size() > kMostMarkedPoints) continue;
    marks += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"><title>{}: {:g}, {:.4g}</title></circle>)",
        x(point.x), y(point.y), colour, escape_html(series.name), point.x, point.y);
  }
  return fmt::format(R"(<polyline points="{}" stroke="{}"{}/>{})", corners, colour,
                     dashed ? R"( stroke-dasharray="5 4")" : "", marks);
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    safe += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return safe;
}

std::string draw(const LinePlot& plot) {
  constexpr double kLeft = 62;
  constexpr double kBottom = 270;
  std::vector<double> xs;
  std::vector<double> ys;
  for (const Series& series : plot.series) {
    for (const Series::Point& point : series.points) {
      xs.push_back(point.x);
      ys.insert(ys.end(), {point.y, point.least_y, point.most_y});
    }
    for (const Series::Point& point : series.model) ys.push_back(point.y);
  }
  const Scale x(plot.x, xs, kLeft, kPlotRight);
  const Scale y(plot.y, ys, kBottom, kPlotTop);

  std::string svg = horizontal_axis(x, plot.x.label, kLeft, kBottom);
  for (const double tick : y.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y(tick), kPlotRight);
    svg += svg_text(kLeft - 6, y(tick) + 4, "end", y.label(tick));
  }
  svg += "<g transform=\"rotate(-90)\">" + svg_text(-(kPlotTop + kBottom) / 2, 12, "middle", plot.y.label) +
         "</g>";

  std::string legend;
  for (std::size_t index = 0; index < plot.series.size(); ++index) {
    const Series& series = plot.series[index];
    const std::string_view colour =
        series.is_reference ? kReferenceColour : kColours[index % kColours.size()];
    svg += draw_series(series, colour, series.is_reference || index >= kColours.size(), x, y);
    if (!series.model.empty())
      svg += draw_series({.points = series.model, .is_reference = true}, colour, true, x, y);
    legend += legend_entry(series.name, colour);
  }
  return figure_of(plot.title, kBottom + kAxisRoom, svg, legend);
}

std::string draw(const BarPlot& plot) {
  constexpr double kPitch = 22;
  constexpr double kLetterWidth = 6.8;
  std::vector<double> totals{plot.reach};
  double left = 0;
  for (const BarPlot::Bar& bar : plot.bars) {
    totals.push_back(0);
    for (const double value : bar.values) totals.back() += value;
    totals.push_back(bar.most);
    left = std::clamp(kLetterWidth * static_cast<double>(bar.name.size()) + 12, left, kPlotWidth / 2);
  }
  const double bottom = kPlotTop + kPitch * static_cast<double>(plot.bars.size());
  const Scale x({}, totals, left, kPlotRight);

  std::string svg = horizontal_axis(x, plot.axis_label, left, bottom);
  double top = kPlotTop;
  for (const BarPlot::Bar& bar : plot.bars) {
    svg += svg_text(left - 6, top + 15, "end", bar.name);
    double start = 0;
    for (std::size_t part = 0; part < bar.values.size(); start += bar.values[part++]) {
      svg += fmt::format(
          R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="16" fill="{}"><title>{}: {:.4g}</title></rect>)",
          x(start), top + 3, x(start + bar.values[part]) - x(start), kColours[part % kColours.size()],
          escape_html(plot.parts[part]), bar.values[part]);
    }
    if (x.takes(bar.least)) {
      svg += fmt::format(R"(<path d="M{:.1f} {}v8m0 -4H{:.1f}m0 -4v8" fill="none" stroke="currentColor"/>)",
                         x(bar.least), top + 7, x(bar.most));
    }
    top += kPitch;
  }
  std::string legend;
  for (std::size_t part = 0; plot.parts.size() > 1 && part < plot.parts.size(); ++part)
    legend += legend_entry(plot.parts[part], kColours[part % kColours.size()]);
  return figure_of(plot.title, bottom + kAxisRoom, svg, legend);
}

}  // namespace spindrift::cli
