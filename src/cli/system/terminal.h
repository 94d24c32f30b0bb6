#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace spindrift::cli {

enum class Style : std::uint8_t { kBold, kFaint, kRed, kGreen, kYellow };

// Only on a terminal, and not with NO_COLOR or TERM=dumb.
bool shows_colour(int descriptor = STDOUT_FILENO);

// `text` itself where that descriptor shows no colour.
std::string styled(std::string_view text, Style style, int descriptor = STDOUT_FILENO);

// For a name from a peer or a file. Each control character, mark that reorders text and byte that is not
// UTF-8 becomes '?', so the result is also valid in JSON.
std::string printable(std::string_view text);

}  // namespace spindrift::cli
