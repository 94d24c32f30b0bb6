#include "cli/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace spindrift::cli {
namespace {

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string format_table(const Table& table, Alignment alignment) {
  std::vector<std::size_t> widths;
  for (const Words& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  std::string text;
  for (const Words& row : table) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text += column == 0 ? "" : "   ";
      text += column == 0 || alignment == Alignment::kLeft ? row[column] + padding : padding + row[column];
    }
    if (alignment == Alignment::kLeft) text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string csv_text(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
  if (!is_formula && text.find_first_of(",\"\r\n") == std::string_view::npos) return std::string(text);
  std::string field = is_formula ? "\"'" : "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

std::string format_figure(double value) {
  if (value == 0 || !std::isfinite(value)) return fmt::format("{:g}", value);
  const int decimals = std::clamp(3 - static_cast<int>(std::floor(std::log10(std::abs(value)))), 0, 9);
  std::string text = fmt::format("{:.{}f}", value, decimals);
  for (std::size_t end = std::min(text.find('.'), text.size()); end > (value < 0 ? 4U : 3U); end -= 3)
    text.insert(end - 3, ",");
  return text;
}

}  // namespace spindrift::cli
