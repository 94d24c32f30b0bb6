#pragma once

// Quantities as people type them, in flags, settings and files. Blanks around the number and the unit are
// ignored, and so is the unit's case, except that "B/s" is bytes. An error names only the cause, such as
// "unknown unit": the caller says what was read, and what it accepts.

#include <cmath>
#include <optional>
#include <string_view>

#include "base/nanos.h"
#include "base/result.h"

namespace spindrift {

// "0.5" or "1e6".
Result<double> parse_number(std::string_view text);
// The same, without a fraction.
Result<double> parse_count(std::string_view text);

// "4096", "35KB" or "2MiB". KB to TB are powers of 1,000; KiB to TiB, and K to T, are powers of 1,024.
Result<double> parse_bytes(std::string_view text);

// "100Gbps", "100G", "500mbit", "25Gb/s" or "3GB/s". A unit is needed.
Result<double> parse_bits_per_second(std::string_view text);

// With ps, ns, us, µs, ms, s, m, min or h. Without `bare_unit_ns`, only zero can do without a unit.
Result<double> parse_duration_ns(std::string_view text, std::optional<Nanos> bare_unit_ns = std::nullopt);

// "0.3ns/B", or the rate at which bytes pass.
Result<double> parse_ns_per_byte(std::string_view text);

// "2:1" or "2".
Result<double> parse_ratio(std::string_view text);

// "0.5%" as 0.005. A number without the sign is what the caller says.
enum class BareShare : bool { kFraction, kPercent };
Result<double> parse_share(std::string_view text, BareShare bare);

// What was parsed, rounded to the nearest whole number from `least` to `most`.
template <typename Whole>
Result<Whole> rounded_within(const Result<double>& parsed, Whole least, Whole most) {
  if (!parsed) return tl::unexpected(parsed.error());
  const double rounded = std::round(*parsed);
  // A tiny value must not turn into none at all.
  const bool vanishes = rounded == 0 && *parsed != 0;
  if (vanishes || rounded < static_cast<double>(least) || rounded > static_cast<double>(most))
    return fail("out of range");
  return rounded == static_cast<double>(most) ? most : static_cast<Whole>(rounded);
}

}  // namespace spindrift
