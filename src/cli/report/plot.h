#pragma once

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
  };

  std::string title;
  std::string axis_label;
  Words parts;
  std::vector<Bar> bars;
};

// A <figure> of inline SVG, for a Page.
std::string draw(const LinePlot& plot);
std::string draw(const BarPlot& plot);

std::string escape_html(std::string_view text);

}  // namespace spindrift::cli
