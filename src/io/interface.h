#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace spindrift::io {

struct PciAddress {
  std::uint16_t domain = 0;
  std::uint8_t bus = 0;
  std::uint8_t device = 0;
  std::uint8_t function = 0;

  bool operator==(const PciAddress&) const = default;
};

// A network interface, with the one address of it that we would use.
struct Interface {
  std::string name;
  unsigned index = 0;
  Locator locator;  // its port is zero; the MAC address of a fabric-only interface, which has no other
  std::uint32_t mtu = 0;
  bool loopback = false;       // no other host reaches it, which an address on `lo` need not mean
  bool up = true;              // and its link is too
  bool default_route = false;  // one leaves through it, for the address's family
  unsigned prefix_bits = 0;
  std::uint64_t bits_per_second = 0;  // zero when the driver does not say
  bool standby = false;               // within a bond: a better interface is preferred to it
  std::string driver;
  std::optional<PciAddress> pci;
};

// One entry for each address in the calling thread's network namespace, an interface's primary one first.
Result<std::vector<Interface>> discover_interfaces();

// The Ethernet interfaces that have no address in `addressed`, other than IPv6's automatic link-local one.
Result<std::vector<Interface>> discover_fabric_only(const std::vector<Interface>& addressed);

// Those of `found` that suit `wanted`, best first, each interface once, and at least one. `wanted` is a list,
// with commas, of names, addresses or subnets that each pick one; empty, it stands for every sensible
// interface.
Result<std::vector<Interface>> choose_interfaces(std::vector<Interface> found, std::string_view wanted);

// Both steps. A fabric-only interface needs the xdp backend, and has to be named.
Result<std::vector<Interface>> usable_interfaces(std::string_view wanted, bool fabric_only_too = false);

// Those of the ranked interfaces that one endpoint can use together. With `only_the_best_carry`, those of a
// poorer kind or speed than the first are on standby.
std::vector<Interface> bond_interfaces(std::vector<Interface> ranked, bool only_the_best_carry);

// "eth0", or "eth0,eth1" for a bond.
std::string names_of(const std::vector<Interface>& interfaces);

// "10.0.0.1", "fd00::1" or "02:5d:00:00:01:02".
std::string host_text(const Locator& locator);

// "10.0.0.0/24" or "fd00::/64"; "ethernet" for a fabric-only interface.
std::string subnet_of(const Interface& interface);

// An IPv6 link-local address, which means nothing without a scope that a peer cannot know.
bool needs_scope(const Interface& interface);

// The host and port of an IPv4 or IPv6 socket address.
std::optional<Locator> ip_locator(const sockaddr* address);

// From "0000:3b:00.1".
std::optional<PciAddress> parse_pci_address(const std::string& text);

}  // namespace spindrift::io
