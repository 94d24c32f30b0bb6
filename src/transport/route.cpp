#include "transport/route.h"

#include <algorithm>
#include <utility>

namespace spindrift::transport {

Route plan_route(const Config& config, const Address& own, const Address& peer, std::size_t remote) {
  Route route{.remote = static_cast<std::uint8_t>(remote), .destination = peer.locators[remote]};
  std::pair<unsigned, bool> best;
  for (std::size_t local = 0; local < own.locators.size(); ++local) {
    const LocalRail rail = local < config.rails.size() ? config.rails[local] : LocalRail();
    const unsigned bits = common_prefix_bits(own.locators[local], route.destination);
    // All interfaces on the peer's subnet are equally near.
    const std::pair nearness(bits >= rail.prefix_bits ? 128U : bits, local == remote);
    if (local > 0 && nearness <= best) continue;
    best = nearness;
    route.local = static_cast<std::uint8_t>(local);
    route.standby = rail.standby;
  }
  return route;
}

}  // namespace spindrift::transport
