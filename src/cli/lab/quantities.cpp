#include "cli/lab/quantities.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

namespace spindrift::cli {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

std::optional<std::uint64_t> parse_quantity(std::string_view text, std::initializer_list<Unit> units,
                                            double least, double most) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc()) return std::nullopt;
  std::string suffix(rest, end);
  std::transform(suffix.begin(), suffix.end(), suffix.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  for (const Unit& unit : units) {
    const double value = number * unit.factor;
    // A tiny value must not turn into none at all.
    if (suffix == unit.suffix && value >= least && value <= most && (value == 0 || value >= 0.5)) {
      return std::llround(value);
    }
  }
  return std::nullopt;
}

}  // namespace

Result<std::uint64_t> parse_loss_ppm(std::string_view text) {
  if (const auto ppm = parse_quantity(text, {{"", 1e4}, {"%", 1e4}}, 0, 1e6)) return *ppm;
  return fail(
      fmt::format("bad loss '{}': expected 0, or a percentage from 0.0001 to 100, such as 0.5%", text));
}

Result<std::uint64_t> parse_rate_bps(std::string_view text) {
  if (text == "off") return 0;
  if (const auto bps = parse_quantity(text, {{"kbit", 1e3}, {"mbit", 1e6}, {"gbit", 1e9}}, 8e3, 1e12)) {
    return *bps;
  }
  return fail(fmt::format("bad rate '{}': expected off, or from 8kbit to 1000gbit, such as 500mbit", text));
}

Result<std::uint64_t> parse_queue_bytes(std::string_view text) {
  if (const auto bytes = parse_quantity(text, {{"", 1}, {"k", 1 << 10}, {"m", 1 << 20}}, 1, 1 << 30)) {
    return *bytes;
  }
  return fail(fmt::format("bad queue size '{}': expected bytes, up to 1024m, such as 128k", text));
}

std::string format_rate(std::uint64_t rate_bps) {
  const auto rate = static_cast<double>(rate_bps);
  if (rate_bps == 0) return "off";
  if (rate >= 1e9) return fmt::format("{:g}gbit", rate / 1e9);
  return rate >= 1e6 ? fmt::format("{:g}mbit", rate / 1e6) : fmt::format("{:g}kbit", rate / 1e3);
}

}  // namespace spindrift::cli
