#pragma once

#include <rdma/fabric.h>

#include <array>
#include <cstdint>
#include <optional>

namespace spindrift::provider {

// From FI_TC_BEST_EFFORT on, the nearest class of RFC 4594: default, low-latency data (AF21), expedited
// forwarding, high-throughput data (AF11), low-priority data (CS1) and network control (CS6).
inline constexpr std::array<std::uint8_t, 6> kDscpOfLabel = {0, 18, 46, 10, 8, 48};

constexpr bool is_dscp_class(std::uint32_t tclass) { return (tclass & ~63U) == FI_TC_DSCP; }
constexpr bool is_label_class(std::uint32_t tclass) { return tclass - FI_TC_LABEL < kDscpOfLabel.size(); }
constexpr bool is_traffic_class(std::uint32_t tclass) {
  return tclass == FI_TC_UNSPEC || is_dscp_class(tclass) || is_label_class(tclass);
}

// The setting comes before a label, since whoever sets it knows the network's classes and a library does not.
constexpr std::optional<std::uint8_t> dscp_for(std::uint32_t tclass, std::optional<std::uint8_t> setting) {
  if (is_dscp_class(tclass)) return static_cast<std::uint8_t>(tclass);
  return setting || !is_label_class(tclass) ? setting : kDscpOfLabel[tclass - FI_TC_LABEL];
}

}  // namespace spindrift::provider
