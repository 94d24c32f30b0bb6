#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "cli/system/text.h"

namespace spindrift::cli {

struct Axis {
  std::string label;
  bool logarithmic = false;   // points at or below zero are then left out
  std::vector<double> ticks;  // chosen from the data when empty
  bool binary = false;        // a logarithmic one is then marked at powers of two, as in 64Ki
};

struct Series {
  struct Point {
    double x = 0;
    double y = 0;
    double least_y = NAN;  // the two ends of a whisker, if it has one
    double most_y = NAN;
  };

  std::string name;
  std::vector<Point> points;
  bool is_reference = false;  // drawn dashed and grey
  std::vector<Point> model;   // of these points; drawn dashed in their colour
};

// The nth series has the same colour in every plot.
struct LinePlot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

// Horizontal bars, each a stack of the same parts.
struct BarPlot {
  struct Bar {
    std::string name;
    std::vector<double> values;
    double least = NAN;  // the two ends of a whisker, if it has one
    double most = NAN;
  };

  std::string title;
  std::string axis_label;
  Words parts;
  std::vector<Bar> bars;
  double reach = 0;  // the axis goes at least so far, to match that of another plot
};

// A <figure> of inline SVG, for a Page.
std::string draw(const LinePlot& plot);
std::string draw(const BarPlot& plot);

std::string escape_html(std::string_view text);

}  // namespace spindrift::cli
