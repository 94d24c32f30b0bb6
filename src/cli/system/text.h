#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spindrift::cli {

// A command line, or any other list of strings.
using Words = std::vector<std::string>;

// Leaves out empty pieces.
Words split(std::string_view text, char separator);
std::string join(const Words& words, std::string_view separator);
bool contains(const Words& words, std::string_view word);
bool mentions(std::string_view text, std::string_view part);

// As one line that a POSIX shell would split into these words again.
std::string quoted_for_shell(const Words& words);

// With a decimal prefix and three figures: "12.3 MB".
std::string format_bytes(double bytes);

// One line on standard error, under the command's name.
void tell(std::string_view message);

}  // namespace spindrift::cli
