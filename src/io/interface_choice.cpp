// Which interface to use. No system call: the same list gives the same answer on every host.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <tuple>

#include "io/interface.h"

namespace spindrift::io {
namespace {

struct Subnet {
  Locator network;
  unsigned prefix_bits = 0;
};

bool is_ipv6(const Locator& locator) { return locator.type == Locator::Type::kIpv6; }
bool is_mac(const Locator& locator) { return locator.type == Locator::Type::kMac; }

Locator masked(Locator locator, unsigned prefix_bits) {
  for (std::uint8_t& byte : locator.host) {
    const unsigned kept = std::min(prefix_bits, 8U);
    byte &= static_cast<std::uint8_t>(0xff00U >> kept);
    prefix_bits -= kept;
  }
  return locator;
}

// An address alone is a subnet of one host.
std::optional<Subnet> parse_subnet(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::string host(text.substr(0, slash));
  const bool ipv6 = host.find(':') != std::string::npos;
  const unsigned host_bits = ipv6 ? 128 : 32;
  Subnet subnet{.network = {.type = ipv6 ? Locator::Type::kIpv6 : Locator::Type::kIpv4},
                .prefix_bits = host_bits};
  if (inet_pton(ipv6 ? AF_INET6 : AF_INET, host.c_str(), subnet.network.host.data()) != 1)
    return std::nullopt;
  if (slash != std::string_view::npos) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + slash + 1, end, subnet.prefix_bits);
    if (error != std::errc() || stop != end || subnet.prefix_bits > host_bits) return std::nullopt;
  }
  subnet.network = masked(subnet.network, subnet.prefix_bits);
  return subnet;
}

bool is_link_local(const Locator& locator) {
  const auto& host = locator.host;
  if (is_mac(locator)) return false;
  return is_ipv6(locator) ? host[0] == 0xfe && (host[1] & 0xc0) == 0x80 : host[0] == 169 && host[1] == 254;
}

// These lead to the host's own containers and virtual machines, and often have the same address on every
// host.
bool serves_guests(std::string_view name) {
  static constexpr std::array kPrefixes = {
      "docker", "virbr", "podman", "cni",     "flannel",  "cali",    "cilium_", "kube-",
      "weave",  "lxcbr", "lxdbr",  "incusbr", "mpqemubr", "vboxnet", "vmnet",   "nodelocaldns"};
  const bool docker_network = name.size() == 15 && name.starts_with("br-") &&
                              name.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
  return docker_network ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// Best first. It counts for more than speed, which software devices make up.
enum class Medium : std::uint8_t { kHardware, kVirtual, kTunnel, kLoopback };

Medium medium_of(const Interface& interface) {
  static constexpr std::array kVirtualDrivers = {"veth", "macvlan", "ipvlan", "netkit"};
  static constexpr std::array kTunnelDrivers = {"", "tun", "wireguard", "vxlan", "geneve", "dummy"};
  if (interface.loopback) return Medium::kLoopback;
  if (std::ranges::count(kVirtualDrivers, interface.driver) != 0) return Medium::kVirtual;
  if (std::ranges::count(kTunnelDrivers, interface.driver) != 0) return Medium::kTunnel;
  return Medium::kHardware;
}

// Leaves each interface's best address alone, and the best interface first.
void rank_interfaces(std::vector<Interface>& found) {
  std::ranges::stable_sort(found, {}, [](const Interface& entry) {
    return std::tuple(std::string_view(entry.name), entry.loopback, is_link_local(entry.locator),
                      is_ipv6(entry.locator));
  });
  found.erase(std::ranges::unique(found, {}, &Interface::name).begin(), found.end());
  std::ranges::stable_sort(found, {}, [](const Interface& entry) {
    return std::tuple(medium_of(entry), ~entry.bits_per_second, !entry.default_route, is_ipv6(entry.locator));
  });
}

std::string list_interfaces(const std::vector<Interface>& found) {
  std::vector<std::string> entries;
  for (const Interface& entry : found) {
    if (needs_scope(entry)) continue;
    const std::string address = is_mac(entry.locator)
                                    ? "fabric only"
                                    : fmt::format("{}/{}", host_text(entry.locator), entry.prefix_bits);
    entries.push_back(fmt::format("{} ({}{})", entry.name, address, entry.up ? "" : ", down"));
  }
  return entries.empty() ? "none" : fmt::format("{}", fmt::join(entries, ", "));
}

std::optional<Interface> pick_one(std::vector<Interface> found, std::string_view wanted) {
  const std::optional<Subnet> subnet = parse_subnet(wanted);
  std::erase_if(found, [&](const Interface& entry) {
    return subnet ? masked(entry.locator, subnet->prefix_bits) != subnet->network : entry.name != wanted;
  });
  rank_interfaces(found);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

Result<std::vector<Interface>> pick_listed(const std::vector<Interface>& found, std::string_view list) {
  std::vector<Interface> picked;
  for (std::size_t start = 0; start <= list.size();) {
    const std::string_view wanted = list.substr(start, list.find(',', start) - start);
    start += wanted.size() + 1;
    const std::optional<Interface> one = pick_one(found, wanted);
    if (!one)
      return fail(wanted == list ? "no such interface is up"
                                 : fmt::format("no interface '{}' is up", wanted));
    if (std::ranges::count(picked, one->name, &Interface::name) != 0)
      return fail(one->name + " is named twice");
    picked.push_back(*one);
    if (one->locator.type != picked.front().locator.type) return fail("their address families differ");
    if (picked.size() > Locators::capacity(one->locator.type))
      return fail("an endpoint has at most 8 IPv4 or 2 IPv6 rails, or 5 without IP");
  }
  return picked;
}

}  // namespace

bool needs_scope(const Interface& interface) {
  return is_ipv6(interface.locator) && is_link_local(interface.locator);
}

std::string host_text(const Locator& locator) {
  if (is_mac(locator))
    return fmt::format("{:02x}", fmt::join(locator.host.begin(), locator.host.begin() + 6, ":"));
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(is_ipv6(locator) ? AF_INET6 : AF_INET, locator.host.data(), text.data(), text.size());
}

std::string subnet_of(const Interface& interface) {
  if (is_mac(interface.locator)) return "ethernet";
  return fmt::format("{}/{}", host_text(masked(interface.locator, interface.prefix_bits)),
                     interface.prefix_bits);
}

Result<std::vector<Interface>> choose_interfaces(std::vector<Interface> found, std::string_view wanted) {
  const std::string existing = list_interfaces(found);
  std::erase_if(found, [](const Interface& entry) { return !entry.up || needs_scope(entry); });
  if (!wanted.empty()) {
    return pick_listed(found, wanted).map_error([&](const Error& error) {
      return Error{
          fmt::format("FI_SPINDRIFT_IFACE={}: {}; accepted: the name, address or subnet of one of: {}",
                      wanted, error.message, existing)};
    });
  }
  std::erase_if(found, [](const Interface& entry) {
    return is_link_local(entry.locator) || serves_guests(entry.name);
  });
  if (found.empty()) {
    return fail(
        fmt::format("no network interface is usable; set FI_SPINDRIFT_IFACE to one of: {}", existing));
  }
  rank_interfaces(found);
  if (found.size() > 1 && found.back().loopback) found.pop_back();
  return found;
}

std::vector<Interface> bond_interfaces(std::vector<Interface> ranked, bool only_the_best_carry) {
  const Interface best = ranked.front();
  std::erase_if(ranked, [&](const Interface& entry) { return entry.locator.type != best.locator.type; });
  ranked.resize(std::min(ranked.size(), Locators::capacity(best.locator.type)));
  for (Interface& entry : ranked) {
    entry.standby = only_the_best_carry &&
                    (medium_of(entry) != medium_of(best) || entry.bits_per_second < best.bits_per_second);
  }
  return ranked;
}

std::string names_of(const std::vector<Interface>& interfaces) {
  std::string names;
  for (const Interface& entry : interfaces) names += (names.empty() ? "" : ",") + entry.name;
  return names;
}

}  // namespace spindrift::io
