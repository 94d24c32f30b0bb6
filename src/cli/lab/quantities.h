#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace spindrift::cli {

// "1" or "0.5%", as parts per million.
Result<std::uint64_t> parse_loss_ppm(std::string_view text);
// "500mbit", as bits per second; zero for "off".
Result<std::uint64_t> parse_rate_bps(std::string_view text);
// "65536" or "128k".
Result<std::uint64_t> parse_queue_bytes(std::string_view text);
// "250us" or "100us,1ms"; zero for "off".
Result<std::vector<std::uint64_t>> parse_delays_us(std::string_view text);
// "20us"; zero for "off".
Result<std::uint64_t> parse_coalescing_us(std::string_view text);

std::string format_delay(std::uint64_t delay_us);
std::string format_rate(std::uint64_t rate_bps);

}  // namespace spindrift::cli
