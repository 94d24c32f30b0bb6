#include "io/interface_routes.h"

#include <fmt/format.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "base/file_descriptor.h"

namespace spindrift::io {

std::vector<std::string> table_rows(const char* table) {
  std::FILE* file = std::fopen(fmt::format("/proc/thread-self/net/{}", table).c_str(), "re");
  if (file == nullptr) return {};
  std::vector<std::string> rows;
  for (std::array<char, 256> row{}; std::fgets(row.data(), row.size(), file) != nullptr;)
    rows.emplace_back(row.data());
  std::fclose(file);
  return rows;
}

std::vector<KernelRoute> list_routes() {
  std::vector<KernelRoute> routes;
  std::array<char, IF_NAMESIZE + 1> name{};
  unsigned flags = 0;
  unsigned prefix = 0;
  for (const std::string& row : table_rows("route")) {
    std::uint32_t network = 0;
    if (std::sscanf(row.c_str(), "%16s %x %*s %x %*s %*s %*s %x", name.data(), &network, &flags, &prefix) !=
            4 ||
        (flags & RTF_REJECT) != 0)
      continue;
    routes.push_back({name.data(), {.type = Locator::Type::kIpv4}, prefix == 0});
    std::memcpy(routes.back().network.host.data(), &network, sizeof network);
  }
  for (const std::string& row : table_rows("ipv6_route")) {
    if (std::sscanf(row.c_str(), "%*s %x %*s %*s %*s %*s %*s %*s %x %16s", &prefix, &flags, name.data()) !=
            3 ||
        (flags & (RTF_REJECT | RTF_LOCAL)) != 0)
      continue;
    routes.push_back({name.data(), {.type = Locator::Type::kIpv6}, prefix == 0});
    for (std::size_t index = 0; index < sizeof(in6_addr); ++index)
      std::sscanf(&row[2 * index], "%2hhx", &routes.back().network.host[index]);
  }
  return routes;
}

std::optional<Egress> egress_of(const KernelRoute& route) {
  // A default route is asked about an address that is reserved for documentation, and so on no other.
  constexpr std::array<std::uint8_t, 4> kAnyIpv4 = {203, 0, 113, 1};
  constexpr std::array<std::uint8_t, 4> kAnyIpv6 = {0x20, 0x01, 0x0d, 0xb8};
  const bool is_ipv4 = route.network.type == Locator::Type::kIpv4;
  Locator far = route.network;
  if (route.is_default) std::ranges::copy(is_ipv4 ? kAnyIpv4 : kAnyIpv6, far.host.begin());

  sockaddr_in ipv4{.sin_family = AF_INET};
  sockaddr_in6 ipv6{.sin6_family = AF_INET6};
  std::memcpy(&ipv4.sin_addr, far.host.data(), sizeof ipv4.sin_addr);
  std::memcpy(&ipv6.sin6_addr, far.host.data(), sizeof ipv6.sin6_addr);
  auto* const address = is_ipv4 ? reinterpret_cast<sockaddr*>(&ipv4) : reinterpret_cast<sockaddr*>(&ipv6);
  socklen_t address_bytes = is_ipv4 ? sizeof ipv4 : sizeof ipv6;
  std::uint32_t mtu = 0;
  socklen_t mtu_bytes = sizeof mtu;
  const FileDescriptor asker(socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(asker.get(), address, address_bytes) != 0 ||
      getsockname(asker.get(), address, &address_bytes) != 0 ||
      getsockopt(asker.get(), is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_MTU : IPV6_MTU, &mtu,
                 &mtu_bytes) != 0)
    return std::nullopt;
  Locator source = ip_locator(address).value_or(Locator());
  source.port = 0;
  return Egress{source, mtu};
}

}  // namespace spindrift::io
