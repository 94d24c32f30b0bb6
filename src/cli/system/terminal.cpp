#include "cli/system/terminal.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <optional>

namespace spindrift::cli {
namespace {

struct Character {
  char32_t code;
  std::size_t bytes;
};

std::optional<Character> first_utf8_character(std::string_view text) {
  static constexpr std::array<char32_t, 5> kLeastCodeOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<std::uint8_t>(text.front());
  const std::size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7fU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeastCodeOfLength[bytes] || code > 0x10ffff || is_surrogate) return std::nullopt;
  return Character{code, bytes};
}

bool steers_a_terminal(char32_t code) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  return code < 0x20 || within(0x7f, 0x9f) || within(0x200e, 0x200f) || within(0x2028, 0x202e) ||
         within(0x2066, 0x2069);
}

}  // namespace

bool shows_colour(int descriptor) {
  const char* const refusal = std::getenv("NO_COLOR");
  const char* const terminal = std::getenv("TERM");
  return isatty(descriptor) != 0 && (refusal == nullptr || *refusal == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string styled(std::string_view text, Style style, int descriptor) {
  static constexpr std::array kCodeOfStyle = {1, 2, 31, 32, 33};
  if (!shows_colour(descriptor)) return std::string(text);
  return fmt::format("\033[{}m{}\033[0m", kCodeOfStyle[static_cast<std::size_t>(style)], text);
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<Character> character = first_utf8_character(text);
    const std::size_t bytes = character ? character->bytes : 1;
    shown += character && !steers_a_terminal(character->code) ? text.substr(0, bytes) : "?";
    text.remove_prefix(bytes);
  }
  return shown;
}

}  // namespace spindrift::cli
