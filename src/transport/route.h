#pragma once

#include <cstdint>

#include "base/address.h"
#include "transport/config.h"

namespace spindrift::transport {

// The two ends of a rail, each by its place in its endpoint's address.
struct Route {
  std::uint8_t remote = 0;
  std::uint8_t local = 0;
  bool standby = false;
  Locator destination;
};

// From the interface of ours that is nearest to the peer's by address, or else in the same place in its list.
Route plan_route(const Config& config, const Address& own, const Address& peer, std::size_t remote);

}  // namespace spindrift::transport
