#include "base/quantity.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <string>

namespace spindrift {
namespace {

struct Unit {
  std::string_view name;  // in lower case
  double factor;
};

struct Typed {
  double number = 0;
  std::string unit;              // in lower case
  bool names_byte_rate = false;  // case tells bytes from bits here, and nowhere else
};

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

Result<Typed> split_quantity(std::string_view text) {
  text = without_blanks(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  Typed typed;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), typed.number);
  if (error != std::errc() || !std::isfinite(typed.number)) return fail("not a number");
  for (const char letter : without_blanks(text.substr(rest - text.data())))
    typed.unit += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  typed.names_byte_rate = text.ends_with("B/s");
  return typed;
}

Result<double> scaled(const Result<Typed>& typed, std::initializer_list<Unit> units) {
  if (!typed) return tl::unexpected(typed.error());
  const Unit* unit = std::ranges::find(units, typed->unit, &Unit::name);
  if (unit == units.end()) return fail(typed->unit.empty() ? "the unit is missing" : "unknown unit");
  const double value = typed->number * unit->factor;
  return std::isfinite(value) ? Result<double>(value) : fail("out of range");
}

Result<double> scaled_to_ns(const Result<Typed>& typed) {
  if (typed && typed->number == 0 && typed->unit.empty()) return 0;
  return scaled(typed, {{"ps", 1e-3},
                        {"ns", 1},
                        {"us", 1e3},
                        {"µs", 1e3},
                        {"μs", 1e3},
                        {"ms", 1e6},
                        {"s", 1e9},
                        {"m", 60e9},
                        {"min", 60e9},
                        {"h", 3600e9}});
}

bool drop_ending(std::string& unit, std::string_view ending) {
  if (unit.size() <= ending.size() || !unit.ends_with(ending)) return false;
  unit = without_blanks(std::string_view(unit).substr(0, unit.size() - ending.size()));
  return true;
}

}  // namespace

Result<double> parse_number(std::string_view text) { return scaled(split_quantity(text), {{"", 1}}); }

Result<double> parse_count(std::string_view text) {
  Result<double> number = parse_number(text);
  if (number && *number != std::floor(*number)) return fail("not a whole number");
  return number;
}

Result<double> parse_bytes(std::string_view text) {
  return scaled(split_quantity(text), {{"", 1},
                                       {"b", 1},
                                       {"kb", 1e3},
                                       {"mb", 1e6},
                                       {"gb", 1e9},
                                       {"tb", 1e12},
                                       {"k", 0x1p10},
                                       {"m", 0x1p20},
                                       {"g", 0x1p30},
                                       {"t", 0x1p40},
                                       {"kib", 0x1p10},
                                       {"mib", 0x1p20},
                                       {"gib", 0x1p30},
                                       {"tib", 0x1p40}});
}

Result<double> parse_bits_per_second(std::string_view text) {
  Result<Typed> typed = split_quantity(text);
  if (!typed) return tl::unexpected(typed.error());
  if (typed->names_byte_rate) typed->number *= 8;
  for (const std::string_view ending : {"bps", "b/s", "bit/s", "bit"}) {
    if (drop_ending(typed->unit, ending)) break;
  }
  return scaled(typed, {{"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12}});
}

Result<double> parse_duration_ns(std::string_view text, std::optional<Nanos> bare_unit_ns) {
  const Result<Typed> typed = split_quantity(text);
  if (bare_unit_ns && typed && typed->unit.empty())
    return scaled(typed, {{"", static_cast<double>(*bare_unit_ns)}});
  return scaled_to_ns(typed);
}

Result<double> parse_ns_per_byte(std::string_view text) {
  if (const Result<double> rate = parse_bits_per_second(text))
    return *rate > 0 ? Result<double>(8e9 / *rate) : fail("out of range");
  Result<Typed> typed = split_quantity(text);
  if (typed && !typed->unit.empty() && !drop_ending(typed->unit, "/b")) return fail("unknown unit");
  return scaled_to_ns(typed);
}

Result<double> parse_ratio(std::string_view text) {
  const std::size_t colon = text.find(':');
  Result<double> first = parse_number(text.substr(0, colon));
  if (!first || colon == std::string_view::npos) return first;
  Result<double> second = parse_number(text.substr(colon + 1));
  if (!second) return second;
  return *second > 0 && std::isfinite(*first / *second) ? Result<double>(*first / *second)
                                                        : fail("out of range");
}

Result<double> parse_share(std::string_view text, BareShare bare) {
  const Result<Typed> typed = split_quantity(text);
  const bool percent = typed && (typed->unit == "%" || bare == BareShare::kPercent);
  // Dividing gives the double nearest to what was typed, and multiplying by 0.01 does not.
  return scaled(typed, {{"", 1}, {"%", 1}}).map([&](double number) {
    return percent ? number / 100 : number;
  });
}

}  // namespace spindrift
