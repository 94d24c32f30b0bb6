#pragma once

#include <string>
#include <string_view>

#include "cli/report/plot.h"
#include "cli/report/table.h"

namespace spindrift::cli {

// An HTML report that needs no other file and runs no script. All text is escaped.
class Page {
 public:
  explicit Page(std::string_view title);

  void add_heading(std::string_view text);
  void add_subheading(std::string_view text);
  void add_paragraph(std::string_view text);
  void add_warning(std::string_view text);
  // What the page is about, in larger type, after `topic` in bold.
  void add_finding(std::string_view topic, std::string_view text, const Words& details = {});
  void add_table(const Table& table, Alignment alignment = Alignment::kRight);
  // Plots that follow each other stand side by side where there is room.
  void add_plot(const LinePlot& plot) { body_ += draw(plot); }
  void add_plot(const BarPlot& plot) { body_ += draw(plot); }

  std::string html() const;

 private:
  std::string title_;
  std::string body_;
};

}  // namespace spindrift::cli
