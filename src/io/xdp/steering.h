#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/address.h"
#include "base/fork_guard.h"

namespace spindrift::io::xdp {

// Runs an ethtool command. Zero, or an errno.
using Ethtool = std::function<int(void* command)>;

// A rule in the NIC that sends an endpoint's packets to one queue, for as long as this lives.
class SteeringRule {
 public:
  // Not active when the NIC has no such filters, they are off (`ethtool -K NIC ntuple on`), or they are full.
  // `reserve` is asked for a place in the table before it is used, since other ranks may have seen it free
  // too. The caller holds the port, so an earlier rule for it is a killed rank's, and is removed.
  SteeringRule(Ethtool ethtool, const Locator& endpoint, std::uint32_t queue,
               const std::function<bool(std::uint32_t place)>& reserve);
  SteeringRule(const SteeringRule&) = delete;
  ~SteeringRule();

  bool active() const { return place_.has_value(); }

  // Removes the rules like ours, for that host and queue, whose port `is_abandoned`.
  static void remove_stale(const Ethtool& ethtool, const Locator& host, std::uint32_t queue,
                           const std::function<bool(std::uint16_t port)>& is_abandoned);

 private:
  Ethtool ethtool_;
  ForkStamp stamp_;
  std::optional<std::uint32_t> place_;
};

}  // namespace spindrift::io::xdp
