#include "io/xdp/next_hops.h"

#include <linux/neighbour.h>

#include <algorithm>
#include <cstring>

namespace spindrift::io::xdp {
namespace {

constexpr Nanos kNewsIntervalNs = kMillisecond;
// The kernel does not announce every step of a neighbour's life.
constexpr Nanos kKnownNeighbourNs = kSecond;
constexpr Nanos kUnknownNeighbourNs = 200 * kMicrosecond;

std::uint8_t family_of(const Locator& host) { return host.type == Locator::Type::kIpv4 ? AF_INET : AF_INET6; }

ByteView host_bytes(const Locator& host) {
  return std::as_bytes(std::span(host.host)).first(host.type == Locator::Type::kIpv4 ? 4 : 16);
}

template <typename Value>
ByteView view_of(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

// Of no type unless it has the size of an IP address.
Locator host_from(ByteView bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return {};
  Locator host{.type = bytes.size() == 4 ? Locator::Type::kIpv4 : Locator::Type::kIpv6};
  std::memcpy(host.host.data(), bytes.data(), bytes.size());
  return host;
}

}  // namespace

std::size_t NextHops::HostHash::operator()(const Locator& host) const {
  std::array<std::uint64_t, 2> words{};
  std::memcpy(words.data(), host.host.data(), sizeof(words));
  // The bytes that tell hosts apart come last, and the table looks at the lowest bits.
  return (__builtin_bswap64(words[0] ^ words[1]) * 0x9e37'79b9'7f4a'7c15) >> 40;
}

Result<NextHops> NextHops::open(const Interface& interface, bool pinned) {
  auto questions = Netlink::open();
  auto news =
      Netlink::open(RTMGRP_LINK | RTMGRP_NEIGH | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV4_RULE |
                    RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE | 1U << (RTNLGRP_IPV6_RULE - 1));
  if (!questions || !news) return tl::unexpected((questions ? news : questions).error());
  return NextHops(interface, pinned, std::move(*questions), std::move(*news));
}

NextHops::NextHops(Interface interface, bool pinned, Netlink questions, Netlink news)
    : interface_(std::move(interface)),
      pinned_(pinned),
      questions_(std::move(questions)),
      news_(std::move(news)) {}

std::optional<Mac> NextHops::find(const Locator& destination, Nanos now) {
  const Locator host{.type = destination.type, .host = destination.host};
  auto route = routes_.find(host);
  if (route == routes_.end()) route = routes_.emplace(host, ask_route(host)).first;
  if (route->second.type == Locator::Type::kNone) return std::nullopt;
  Neighbour& neighbour = neighbours_[route->second];
  return now < neighbour.expires_at ? neighbour.mac : ask_neighbour(route->second, neighbour, now);
}

bool NextHops::read_news(Nanos now) {
  news_due_at_ = now + kNewsIntervalNs;
  bool link_changed = false;
  const bool complete = news_.read_news([&](const NetlinkMessage& message) {
    if (message.type() == RTM_NEWNEIGH || message.type() == RTM_DELNEIGH) {
      neighbours_.erase(host_from(message.attribute<ndmsg>(NDA_DST)));
    } else {
      routes_.clear();
      link_changed |= message.type() == RTM_NEWLINK;
    }
  });
  if (complete && !link_changed) return false;
  routes_.clear();
  neighbours_.clear();
  return true;
}

Locator NextHops::ask_route(const Locator& host) {
  const auto bits = static_cast<std::uint8_t>(8 * host_bytes(host).size());
  const rtmsg question{.rtm_family = family_of(host), .rtm_dst_len = bits, .rtm_src_len = bits};
  const NetlinkMessage route = questions_.ask(RTM_GETROUTE, view_of(question),
                                              {{RTA_DST, host_bytes(host)},
                                               {RTA_SRC, host_bytes(interface_.locator)},
                                               {RTA_OIF, pinned_ ? view_of(interface_.index) : ByteView()}});
  // A route that wraps packets, as for MPLS or SRv6, needs the kernel.
  if (route.type() != RTM_NEWROUTE || route.header<rtmsg>().rtm_type != RTN_UNICAST ||
      !std::ranges::equal(route.attribute<rtmsg>(RTA_OIF), view_of(interface_.index)) ||
      !route.attribute<rtmsg>(RTA_ENCAP).empty()) {
    return {};
  }
  // A gateway of the other family, as in fabrics with unnumbered BGP.
  if (const ByteView via = route.attribute<rtmsg>(RTA_VIA); via.size() > sizeof(sa_family_t))
    return host_from(via.subspan(sizeof(sa_family_t)));
  const ByteView gateway = route.attribute<rtmsg>(RTA_GATEWAY);
  return gateway.empty() ? host : host_from(gateway);
}

std::optional<Mac> NextHops::ask_neighbour(const Locator& host, Neighbour& neighbour, Nanos now) {
  const ndmsg question{.ndm_family = family_of(host), .ndm_ifindex = static_cast<int>(interface_.index)};
  const NetlinkMessage answer =
      questions_.ask(RTM_GETNEIGH, view_of(question), {{NDA_DST, host_bytes(host)}});
  // The kernel gives the address only while it may be used.
  const ByteView mac = answer.type() == RTM_NEWNEIGH ? answer.attribute<ndmsg>(NDA_LLADDR) : ByteView();
  if (mac.size() != sizeof(Mac)) {
    neighbour = {.expires_at = now + kUnknownNeighbourNs};
    return std::nullopt;
  }
  neighbour = {.mac = ByteReader(mac).read<Mac>(), .expires_at = now + kKnownNeighbourNs};
  return (answer.header<ndmsg>().ndm_state & NUD_STALE) != 0 ? std::nullopt : neighbour.mac;
}

}  // namespace spindrift::io::xdp
