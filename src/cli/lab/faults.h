#pragma once

#include <cstdint>
#include <vector>

#include "base/result.h"
#include "cli/lab/lab.h"

namespace spindrift::cli {

Result<> set_loss(Lab& lab, const std::vector<int>& spines, std::uint64_t loss_ppm);
// Each way. The spines take the delays in turn, and those left over take the last.
Result<> set_delays(Lab& lab, const std::vector<int>& spines, const std::vector<std::uint64_t>& delays_us);
// A cut spine drops everything in silence, and the routes through it stay.
Result<> cut_spines(Lab& lab, const std::vector<int>& spines);
// Undoes cuts and loss. Rate limits and delays stay.
Result<> heal_spines(Lab& lab, const std::vector<int>& spines);
// A cut rail drops everything to and from its interfaces in silence, and they stay up.
Result<> set_rails_cut(Lab& lab, const std::vector<int>& rails, bool cut);

struct RateLimit {
  std::uint64_t rate_bps = 0;  // zero: unlimited
  std::uint64_t queue_bytes = 0;
};

Result<> limit_spines(Lab& lab, const std::vector<int>& spines, RateLimit limit);
Result<> limit_edges(Lab& lab, const std::vector<int>& rails, RateLimit limit);
// What each host sends, so that the queue is the host's own.
Result<> limit_nics(Lab& lab, const std::vector<int>& rails, RateLimit limit);

// As on a cable, bursts cross as single packets. A host hears of them this long after its last interrupt, and
// merges those of one flow. Zero undoes it.
Result<> set_coalescing(Lab& lab, std::uint64_t coalesce_us);

// Packets that loss and cuts have taken at this spine since the lab came up.
Result<std::uint64_t> dropped_packets(const Lab& lab, int spine);

}  // namespace spindrift::cli
