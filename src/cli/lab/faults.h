#pragma once

#include <cstdint>
#include <vector>

#include "base/result.h"
#include "cli/lab/lab.h"

namespace spindrift::cli {

Result<> set_loss(Lab& lab, const std::vector<int>& spines, std::uint64_t loss_ppm);
// A cut spine drops everything in silence, and the routes through it stay.
Result<> cut_spines(Lab& lab, const std::vector<int>& spines);
// Undoes cuts and loss. Rate limits stay.
Result<> heal_spines(Lab& lab, const std::vector<int>& spines);
// A cut rail drops everything to and from its interfaces in silence, and they stay up.
Result<> set_rails_cut(Lab& lab, const std::vector<int>& rails, bool cut);

struct RateLimit {
  std::uint64_t rate_bps = 0;  // zero: unlimited
  std::uint64_t queue_bytes = 0;
};

Result<> limit_spines(Lab& lab, const std::vector<int>& spines, RateLimit limit);
Result<> limit_edges(Lab& lab, const std::vector<int>& rails, RateLimit limit);

// Packets that loss and cuts have taken at this spine since the lab came up.
Result<std::uint64_t> dropped_packets(const Lab& lab, int spine);

}  // namespace spindrift::cli
