#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "sim/chance.h"
#include "sim/input/text.h"
#include "sim/scenario.h"

namespace spindrift::sim {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

std::optional<double> quantity(std::string_view text, std::initializer_list<Unit> units) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  const std::string suffix = lower_case(trimmed(text.substr(rest - text.data())));
  for (const Unit& unit : units) {
    if (unit.suffix == suffix) return number * unit.factor;
  }
  return std::nullopt;
}

std::optional<double> speed_gbps(std::string_view text) {
  // Case tells bytes from bits here, and nowhere else.
  if (text.ends_with("B/s")) {
    const auto gigabytes = quantity(text, {{"kb/s", 1e-6}, {"mb/s", 1e-3}, {"gb/s", 1}});
    return gigabytes ? std::optional(8 * *gigabytes) : std::nullopt;
  }
  for (const std::string_view ending : {"bps", "b/s", "bit/s", "bit", ""}) {
    if (!lower_case(text).ends_with(ending)) continue;
    return quantity(text.substr(0, text.size() - ending.size()),
                    {{"k", 1e-6}, {"m", 1e-3}, {"g", 1}, {"t", 1e3}});
  }
  return std::nullopt;
}

double in_range(const Value& value, std::optional<double> read, std::string_view expected, double least,
                double most, std::string_view unit) {
  if (!read) value.refuse(fmt::format("expected {}", expected));
  if (*read < least) value.refuse(fmt::format("the least allowed is {:.12g}{}", least, unit));
  if (*read > most) value.refuse(fmt::format("the limit is {:.12g}{}", most, unit));
  return *read;
}

}  // namespace

void Value::refuse(std::string_view cause) const {
  throw InputError(origin, fmt::format("{}{}: {}", name.empty() ? "" : name + " ", shown(text), cause));
}

double Value::number(double least, double most) const {
  return in_range(*this, quantity(text, {{"", 1}}), "a number", least, most, "");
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
  const auto read = quantity(text, {{"", 1},
                                    {"b", 1},
                                    {"kb", 1e3},
                                    {"mb", 1e6},
                                    {"gb", 1e9},
                                    {"tb", 1e12},
                                    {"kib", 0x1p10},
                                    {"mib", 0x1p20},
                                    {"gib", 0x1p30}});
  return std::llround(in_range(*this, read, "a size in B, KB, MB, GB, KiB, MiB or GiB, such as 2MB",
                               real(least), real(most), " bytes"));
}

Nanos Value::time_ns(Nanos least, Nanos most) const {
  auto read_s = quantity(
      text, {{"ps", 1e-12}, {"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"μs", 1e-6}, {"ms", 1e-3}, {"s", 1}});
  if (quantity(text, {{"", 1}}) == 0) read_s = 0;
  return std::llround(1e9 * in_range(*this, read_s, "a time in ns, us, ms or s, such as 1.5us",
                                     real(least) / 1e9, real(most) / 1e9, " s"));
}

double Value::gbps() const {
  return in_range(*this, speed_gbps(trimmed(text)), "a speed in Mbps, Gbps or Tbps, such as 100Gbps",
                  kMinGbps, kMaxGbps, " Gbps");
}

double Value::ns_per_byte() const {
  if (speed_gbps(trimmed(text))) return 8 / gbps();
  auto read = quantity(text, {{"ps/b", 1e-3}, {"ns/b", 1}, {"us/b", 1e3}, {"µs/b", 1e3}, {"s/b", 1e9}});
  if (quantity(text, {{"", 1}}) == 0) read = 0;
  return in_range(*this, read, "a time per byte or a speed, such as 0.3ns/B or 25Gbps", 0, 8 / kMinGbps,
                  " ns/B");
}

double Value::share(double most) const {
  return in_range(*this, quantity(text, {{"", 100}, {"%", 1}}), "a share, such as 0.01 or 1%", 0, 100 * most,
                  "%") /
         100;
}

}  // namespace spindrift::sim
