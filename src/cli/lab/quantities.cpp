#include "cli/lab/quantities.h"

#include <fmt/format.h>

#include "base/quantity.h"
#include "cli/system/text.h"

namespace spindrift::cli {
namespace {

Result<std::uint64_t> whole(const Result<double>& parsed, double factor, std::uint64_t least,
                            std::uint64_t most) {
  return rounded_within(parsed.map([&](double value) { return value * factor; }), least, most);
}

Result<std::uint64_t> parse_microseconds(std::string_view text, std::uint64_t most) {
  return text == "off" ? 0 : whole(parse_duration_ns(text), 1e-3, 0, most);
}

}  // namespace

Result<std::uint64_t> parse_loss_ppm(std::string_view text) {
  if (auto ppm = whole(parse_share(text, BareShare::kPercent), 1e6, 0, 1'000'000)) return ppm;
  return fail(
      fmt::format("bad loss '{}': expected 0, or a percentage from 0.0001 to 100, such as 0.5%", text));
}

Result<std::uint64_t> parse_rate_bps(std::string_view text) {
  if (text == "off") return 0;
  if (auto bps = whole(parse_bits_per_second(text), 1, 8'000, 1'000'000'000'000)) return bps;
  return fail(fmt::format("bad rate '{}': expected off, or from 8kbit to 1000gbit, such as 500mbit", text));
}

Result<std::uint64_t> parse_queue_bytes(std::string_view text) {
  if (auto bytes = whole(parse_bytes(text), 1, 1, 1 << 30)) return bytes;
  return fail(fmt::format("bad queue size '{}': expected bytes, up to 1024m, such as 128k", text));
}

Result<std::vector<std::uint64_t>> parse_delays_us(std::string_view text) {
  constexpr std::uint64_t kShortestUs = 50;  // the delay line takes about half of that to wake
  const auto refusal = fail(fmt::format(
      "bad delay '{}': expected off, or from 50us to 10s, such as 250us, or a list such as 100us,1ms", text));
  std::vector<std::uint64_t> delays_us;
  for (const std::string& item : split(text, ',')) {
    const auto delay_us = parse_microseconds(item, 10'000'000);
    if (!delay_us || (*delay_us > 0 && *delay_us < kShortestUs)) return refusal;
    delays_us.push_back(*delay_us);
  }
  if (delays_us.empty()) return refusal;
  return delays_us;
}

Result<std::uint64_t> parse_coalescing_us(std::string_view text) {
  if (auto interval_us = parse_microseconds(text, 100'000)) return interval_us;
  return fail(fmt::format("bad interval '{}': expected off, or from 1us to 100ms, such as 20us", text));
}

std::string format_delay(std::uint64_t delay_us) {
  if (delay_us == 0) return "off";
  return delay_us < 1000 ? fmt::format("{}us", delay_us)
                         : fmt::format("{:g}ms", static_cast<double>(delay_us) / 1e3);
}

std::string format_rate(std::uint64_t rate_bps) {
  const auto rate = static_cast<double>(rate_bps);
  if (rate_bps == 0) return "off";
  if (rate >= 1e9) return fmt::format("{:g}gbit", rate / 1e9);
  return rate >= 1e6 ? fmt::format("{:g}mbit", rate / 1e6) : fmt::format("{:g}kbit", rate / 1e3);
}

}  // namespace spindrift::cli
