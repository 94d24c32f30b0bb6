#pragma once

#include <memory>

#include "io/bypass.h"
#include "io/udp/udp_receiver.h"
#include "io/udp/udp_sender.h"
#include "runtime/settings.h"
#include "transport/config.h"

namespace spindrift::runtime {

inline std::size_t ip_and_udp_bytes(const Locator& locator) {
  if (locator.type == Locator::Type::kMac) return 8;
  return locator.type == Locator::Type::kIpv4 ? 28 : 48;
}

// Where the UDP sockets stand in for a locator: an interface with no IP address has them on loopback.
Locator kernel_locator(const Locator& locator);

// What an endpoint has opened to reach the network.
struct Sockets {
  // One interface for each rail. It receives on the first one's port, unless that is zero.
  static Result<Sockets> open(const Settings& settings, const std::vector<io::Interface>& interfaces,
                              std::pmr::memory_resource* memory, const void* domain);

  bool bypasses() const { return bypass && bypass->traits().queues > 0; }
  // With an incarnation of its own.
  Result<Address> new_address(const Settings& settings) const;
  // For the log.
  std::string describe() const;

  std::unique_ptr<io::UdpReceiver> receiver;
  io::UdpSender sender;
  Locators locators;
  std::vector<transport::LocalRail> rails;
  std::uint16_t max_packet_bytes;
  std::size_t paths;
  std::unique_ptr<io::Bypass> bypass;  // null with the udp backend
};

}  // namespace spindrift::runtime
