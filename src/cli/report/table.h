#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/system/text.h"

namespace spindrift::cli {

// The first row is the heading, and the first column names each row.
using Table = std::vector<Words>;

// Of the columns after the first: figures go to the right, and words to the left.
enum class Alignment : bool { kRight, kLeft };

// In aligned columns, for a terminal.
std::string format_table(const Table& table, Alignment alignment = Alignment::kRight);

// Quoted where CSV needs it, and kept from being run as a formula by a spreadsheet.
std::string csv_text(std::string_view text);

// With about four significant figures, no exponent, and commas between thousands.
std::string format_figure(double value);

}  // namespace spindrift::cli
