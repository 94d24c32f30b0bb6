#pragma once

// The headers around a packet: Ethernet, IPv4 or IPv6, and UDP. Fabric-only frames have no IP header.

#include <optional>

#include "base/packets.h"
#include "io/xdp/device.h"

namespace spindrift::io::xdp {

inline constexpr std::uint16_t kIpv4Ethertype = 0x0800;
inline constexpr std::uint16_t kIpv6Ethertype = 0x86dd;
inline constexpr std::uint16_t kFabricEthertype = 0x88b5;  // IEEE's first for local use
inline constexpr std::size_t kEthernetBytes = 14;
inline constexpr std::size_t kUdpBytes = 8;

constexpr std::size_t udp_offset(Locator::Type type) {
  if (type == Locator::Type::kMac) return kEthernetBytes;
  return kEthernetBytes + (type == Locator::Type::kIpv4 ? 20 : 40);
}

constexpr std::size_t payload_offset(Locator::Type type) { return udp_offset(type) + kUdpBytes; }

struct FrameAddresses {
  Mac next_hop{};
  Mac own_mac{};
  Locator source;
  Locator destination;  // of the same type
  std::uint8_t dscp = 0;
};

// Returns the frame's length. `frame` must have room.
std::size_t write_frame(const FrameAddresses& addresses, std::span<const iovec> pieces, std::byte* frame);

// Nothing when a length or a checksum is wrong. It does not look at the MAC addresses.
std::optional<Datagram> read_frame(Locator::Type type, ByteView frame);

}  // namespace spindrift::io::xdp
