#include "cli/report/page.h"

#include <fmt/format.h>

namespace spindrift::cli {
namespace {

constexpr std::string_view kPageStyle = R"(
:root { color-scheme: light dark; --faint: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1120px; margin: 2em auto; padding: 0 1em;
       display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 1em 2em; }
body > :not(figure) { grid-column: 1 / -1; }
h3 { font-size: 1em; }
h1, h2, h3, p, figure { margin: 0; }
h2 { margin-top: .8em; }
.warning { border-left: 4px solid #d55e00; background: #d55e0018; padding: .5em .8em; }
.finding { font-size: 17px; border-left: 4px solid #0072b2; background: #0072b214; padding: .5em .8em; }
.finding small { display: block; font-size: 14px; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2em .9em; text-align: right; white-space: pre; border-bottom: 1px solid var(--faint); }
.words th, .words td { text-align: left; vertical-align: top; }
.words td:last-child { white-space: normal; }
tr > :first-child { text-align: left; padding-left: 0; }
figcaption { font-weight: 600; }
.legend { font-size: 13px; display: flex; flex-wrap: wrap; gap: 0 1.1em; }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; border-radius: 2px; }
svg text { font-size: 12px; fill: currentColor; }
.grid { stroke: var(--faint); }
polyline { fill: none; stroke-width: 2; stroke-linejoin: round; }
footer { color: #888; font-size: 13px; }
)";

}  // namespace

Page::Page(std::string_view title) : title_(escape_html(title)) {}

void Page::add_heading(std::string_view text) { body_ += "<h2>" + escape_html(text) + "</h2>\n"; }

void Page::add_subheading(std::string_view text) { body_ += "<h3>" + escape_html(text) + "</h3>\n"; }

void Page::add_paragraph(std::string_view text) { body_ += "<p>" + escape_html(text) + "</p>\n"; }

void Page::add_warning(std::string_view text) {
  body_ += "<p class=\"warning\">" + escape_html(text) + "</p>\n";
}

void Page::add_finding(std::string_view topic, std::string_view text, const Words& details) {
  body_ += fmt::format(R"(<p class="finding"><b>{}{}</b>{})", escape_html(topic), topic.empty() ? "" : ": ",
                       escape_html(text));
  for (const std::string& detail : details) body_ += "<small>" + escape_html(detail) + "</small>";
  body_ += "</p>\n";
}

void Page::add_table(const Table& table, Alignment alignment) {
  body_ += fmt::format("<div class=\"table{}\"><table>\n", alignment == Alignment::kLeft ? " words" : "");
  for (const Words& row : table) {
    body_ += "<tr>";
    for (const std::string& cell : row)
      body_ += fmt::format("<{0}>{1}</{0}>", &row == table.data() ? "th" : "td", escape_html(cell));
    for (std::size_t column = row.size(); column < table.front().size(); ++column) body_ += "<td></td>";
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

std::string Page::html() const {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}<footer>Written by Spindrift {3}</footer>
</body>
</html>
)",
                     title_, kPageStyle, body_, SPINDRIFT_VERSION);
}

}  // namespace spindrift::cli
