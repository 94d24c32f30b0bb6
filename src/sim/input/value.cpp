#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "base/quantity.h"
#include "sim/chance.h"
#include "sim/input/text.h"
#include "sim/scenario.h"

namespace spindrift::sim {
namespace {

double in_range(const Value& value, const Result<double>& read, std::string_view expected, double least,
                double most, std::string_view unit) {
  if (!read) value.refuse(fmt::format("expected {}", expected));
  if (*read < least) value.refuse(fmt::format("the least allowed is {:.12g}{}", least, unit));
  if (*read > most) value.refuse(fmt::format("the limit is {:.12g}{}", most, unit));
  return *read;
}

Result<double> in_units_of(double unit, const Result<double>& read) {
  return read.map([&](double number) { return number / unit; });
}

}  // namespace

void Value::refuse(std::string_view cause) const {
  throw InputError(origin, fmt::format("{}{}: {}", name.empty() ? "" : name + " ", shown(text), cause));
}

double Value::number(double least, double most) const {
  return in_range(*this, parse_number(text), "a number", least, most, "");
}

std::uint64_t Value::whole(std::uint64_t least, std::uint64_t most) const {
  std::uint64_t exact = 0;  // a double would round a long seed
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), exact);
  if (error == std::errc() && rest == text.data() + text.size() && exact >= least && exact <= most)
    return exact;
  const double read = number(real(least), std::min(real(most), 0x1p63));
  if (read != std::floor(read)) refuse("expected a whole number");
  return static_cast<std::uint64_t>(read);
}

bool Value::boolean() const {
  const std::string word = lower_case(trimmed(text));
  if (word == "true" || word == "yes") return true;
  return word != "false" && word != "no" && choice("on|off") == 0;
}

std::size_t Value::choice(std::string_view names) const {
  std::string word = lower_case(trimmed(text));
  std::ranges::replace(word, '_', '-');
  const std::vector<std::string_view> choices = split_at(names, "|");
  const auto found = std::ranges::find(choices, word);
  if (found == choices.end()) refuse(fmt::format("expected one of {}", fmt::join(choices, ", ")));
  return found - choices.begin();
}

std::uint64_t Value::bytes(std::uint64_t least, std::uint64_t most) const {
  return std::llround(in_range(*this, parse_bytes(text),
                               "a size in B, KB, MB, GB, KiB, MiB or GiB, such as 2MB", real(least),
                               real(most), " bytes"));
}

Nanos Value::time_ns(Nanos least, Nanos most, std::optional<Nanos> bare_unit_ns) const {
  return std::llround(1e9 * in_range(*this, in_units_of(1e9, parse_duration_ns(text, bare_unit_ns)),
                                     "a time in ns, us, ms or s, such as 1.5us", real(least) / 1e9,
                                     real(most) / 1e9, " s"));
}

double Value::gbps(double most) const {
  return in_range(*this, in_units_of(1e9, parse_bits_per_second(text)),
                  "a speed in Mbps, Gbps or Tbps, such as 100Gbps", kMinGbps, most, " Gbps");
}

double Value::ns_per_byte() const {
  return in_range(*this, parse_ns_per_byte(text), "a time per byte or a speed, such as 0.3ns/B or 25Gbps", 0,
                  8 / kMinGbps, " ns/B");
}

double Value::share(double most) const {
  const Result<double> read = parse_share(text, BareShare::kFraction);
  in_range(*this, read.map([](double share) { return 100 * share; }), "a share, such as 0.01 or 1%", 0,
           100 * most, "%");
  return *read;
}

double Value::ratio(double least, double most) const {
  return in_range(*this, parse_ratio(text), "a ratio, such as 2:1", least, most, ":1");
}

}  // namespace spindrift::sim
