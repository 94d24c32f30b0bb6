#pragma once

#include <cstdint>

#include "cli/system/text.h"
#include "cli/top/reading.h"

namespace spindrift::cli::top {

enum class SortOrder : std::uint8_t { kPid, kTraffic, kRetransmissions, kSlowest };
const Words& order_names();

// Lines for a person to read, none wider than was asked for.
struct View {
  Words head;  // totals, and the columns' headings
  Words rows;
};

// Where it is too narrow for all columns, the least important are left out.
View draw_view(const std::vector<Readings>& hosts, SortOrder order, std::size_t width);

// At most that many characters.
std::string clipped(std::string_view text, std::size_t width);

}  // namespace spindrift::cli::top
