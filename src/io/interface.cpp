// Discovery. It asks through sockets and /proc/thread-self, since /sys may show another network namespace.

#include "io/interface.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_addr.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "base/file_descriptor.h"
#include "io/interface_routes.h"

namespace spindrift::io {
namespace {

// IFF_LOWER_UP, which glibc does not declare. IFF_RUNNING can lag up to a second behind it.
constexpr unsigned kLinkUp = 1U << 16;

void mark_default_routes(const std::vector<KernelRoute>& routes, std::vector<Interface>& found) {
  for (Interface& interface : found) {
    interface.default_route = std::ranges::any_of(routes, [&](const KernelRoute& route) {
      return route.is_default && route.interface == interface.name &&
             route.network.type == interface.locator.type;
    });
  }
}

// A tentative address cannot be bound, and a temporary one may expire during the job.
void drop_unsettled_ipv6(std::vector<Interface>& found) {
  for (const std::string& row : table_rows("if_inet6")) {
    std::array<char, 33> host{};
    unsigned flags = 0;
    if (std::sscanf(row.c_str(), "%32s %*s %*s %*s %x", host.data(), &flags) != 2) continue;
    if ((flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED | IFA_F_TEMPORARY)) == 0) continue;
    std::erase_if(found, [&](const Interface& interface) {
      return interface.locator.type == Locator::Type::kIpv6 &&
             fmt::format("{:02x}", fmt::join(interface.locator.host, "")) == host.data();
    });
  }
}

// What a driver does not answer keeps its default.
void ask_driver(int any_socket, Interface& interface) {
  ifreq request{};
  interface.name.copy(request.ifr_name, IF_NAMESIZE - 1);
  if (ioctl(any_socket, SIOCGIFINDEX, &request) == 0) interface.index = request.ifr_ifindex;
  if (ioctl(any_socket, SIOCGIFMTU, &request) == 0) interface.mtu = request.ifr_mtu;

  const auto ethtool = [&](void* command) {
    request.ifr_data = static_cast<char*>(command);
    return ioctl(any_socket, SIOCETHTOOL, &request) == 0;
  };
  if (ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO}; ethtool(&driver)) {
    interface.driver.assign(driver.driver, strnlen(driver.driver, sizeof driver.driver));
    interface.pci = parse_pci_address({driver.bus_info, strnlen(driver.bus_info, sizeof driver.bus_info)});
  }
  if (ethtool_cmd link{.cmd = ETHTOOL_GSET}; ethtool(&link)) {
    const std::uint32_t megabits = ethtool_cmd_speed(&link);
    if (megabits != UINT32_MAX && megabits != UINT16_MAX) interface.bits_per_second = megabits * 1'000'000ULL;
  }
}

// An address with no subnet of its own, as a pod's or one on `lo`, reaches others only by routes. So they
// give its MTU. One on `lo` that routes take as their source is the host's real address, and stands for their
// links.
void follow_routes(const std::vector<KernelRoute>& routes, Interface& interface) {
  constexpr int kMostRoutesAsked = 64;  // a host that speaks BGP may have one for every other
  const bool is_ipv4 = interface.locator.type == Locator::Type::kIpv4;
  const bool is_local_only = interface.locator.host[0] == (is_ipv4 ? IN_LOOPBACKNET : 0);
  if (interface.loopback ? is_local_only : interface.prefix_bits != (is_ipv4 ? 32 : 128)) return;
  const KernelRoute* widest = nullptr;
  std::uint32_t mtu = 0;
  int asked = 0;
  for (const KernelRoute& route : routes) {
    const bool may_serve = (route.interface == interface.name) != interface.loopback;
    if (!may_serve || route.network.type != interface.locator.type || ++asked > kMostRoutesAsked) continue;
    const std::optional<Egress> egress = egress_of(route);
    if (!egress || egress->source != interface.locator) continue;
    // A pod's route to its gateway alone says nothing about the way to other pods.
    if (route.is_default || (interface.loopback && egress->mtu > mtu)) {
      interface.default_route |= route.is_default;
      if (egress->mtu > mtu) widest = &route;
      mtu = std::max(mtu, egress->mtu);
    }
  }
  if (widest == nullptr) return;
  interface.mtu = std::min(interface.mtu, mtu);
  if (!std::exchange(interface.loopback, false)) return;
  Interface link{.name = widest->interface};
  ask_driver(FileDescriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)).get(), link);
  interface.driver = link.driver;
  interface.bits_per_second = link.bits_per_second;
}

unsigned mask_bits(const sockaddr* mask) {
  unsigned bits = 0;
  if (const auto locator = ip_locator(mask)) {
    for (const std::uint8_t byte : locator->host) bits += std::popcount(byte);
  }
  return bits;
}

std::optional<Locator> mac_locator(const sockaddr* address) {
  if (address == nullptr || address->sa_family != AF_PACKET) return std::nullopt;
  const auto* link = reinterpret_cast<const sockaddr_ll*>(address);
  if (link->sll_hatype != ARPHRD_ETHER) return std::nullopt;
  Locator locator{.type = Locator::Type::kMac};
  std::copy_n(link->sll_addr, 6, locator.host.begin());
  return locator;
}

// One entry for each address that `locator_of` knows.
Result<std::vector<Interface>> list_addresses(std::optional<Locator> (*locator_of)(const sockaddr*)) {
  const FileDescriptor any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifaddrs* first = nullptr;
  if (!any_socket.valid() || getifaddrs(&first) != 0) {
    return fail(fmt::format("cannot list the network interfaces: {}", std::strerror(errno)));
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto locator = locator_of(entry->ifa_addr);
    if (!locator) continue;
    const std::string_view label = entry->ifa_name;  // "eth0:1" for an alias
    found.push_back({.name = std::string(label.substr(0, label.find(':'))),
                     .locator = *locator,
                     .loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0,
                     .up = (entry->ifa_flags & (IFF_RUNNING | kLinkUp)) != 0,
                     .prefix_bits = mask_bits(entry->ifa_netmask)});
    ask_driver(any_socket.get(), found.back());
  }
  return found;
}

}  // namespace

std::optional<Locator> ip_locator(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  Locator locator;
  if (address->sa_family == AF_INET) {
    const auto* ipv4 = reinterpret_cast<const sockaddr_in*>(address);
    locator = {.type = Locator::Type::kIpv4, .port = ntohs(ipv4->sin_port)};
    std::memcpy(locator.host.data(), &ipv4->sin_addr, sizeof ipv4->sin_addr);
  } else if (address->sa_family == AF_INET6) {
    const auto* ipv6 = reinterpret_cast<const sockaddr_in6*>(address);
    locator = {.type = Locator::Type::kIpv6, .port = ntohs(ipv6->sin6_port)};
    std::memcpy(locator.host.data(), &ipv6->sin6_addr, sizeof ipv6->sin6_addr);
  } else {
    return std::nullopt;
  }
  return locator;
}

std::optional<PciAddress> parse_pci_address(const std::string& text) {
  PciAddress pci;
  int used = 0;
  const int fields = std::sscanf(text.c_str(), "%4hx:%2hhx:%2hhx.%1hhx%n", &pci.domain, &pci.bus, &pci.device,
                                 &pci.function, &used);
  if (fields != 4 || static_cast<std::size_t>(used) != text.size()) return std::nullopt;
  return pci;
}

Result<std::vector<Interface>> discover_interfaces() {
  return list_addresses(ip_locator).map([](std::vector<Interface> found) {
    drop_unsettled_ipv6(found);
    const std::vector<KernelRoute> routes = list_routes();
    mark_default_routes(routes, found);
    for (Interface& interface : found) follow_routes(routes, interface);
    return found;
  });
}

Result<std::vector<Interface>> discover_fabric_only(const std::vector<Interface>& addressed) {
  return list_addresses(mac_locator).map([&](std::vector<Interface> found) {
    for (const Interface& other : addressed) {
      if (needs_scope(other)) continue;
      std::erase_if(found, [&](const Interface& interface) { return interface.name == other.name; });
    }
    return found;
  });
}

Result<std::vector<Interface>> usable_interfaces(std::string_view wanted, bool fabric_only_too) {
  auto found = discover_interfaces();
  if (!found) return found;
  auto chosen = choose_interfaces(*found, wanted);
  if (chosen || wanted.empty()) return chosen;

  auto fabric_only = discover_fabric_only(*found);
  if (!fabric_only) return fabric_only;
  found->insert(found->end(), fabric_only->begin(), fabric_only->end());
  auto wider = choose_interfaces(*found, wanted);
  if (fabric_only_too) return wider;
  if (!wider) return chosen;
  return fail(fmt::format(
      "FI_SPINDRIFT_IFACE={}: it has no IP address; give it one, or set FI_SPINDRIFT_BACKEND=xdp", wanted));
}

}  // namespace spindrift::io
