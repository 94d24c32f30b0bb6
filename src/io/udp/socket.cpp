#include "io/udp/socket.h"

#include <fmt/format.h>
#include <netinet/udp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace spindrift::io {

SocketAddress::SocketAddress(const Locator& locator, unsigned scope) {
  if (locator.type == Locator::Type::kIpv4) {
    storage_.v4 = {.sin_family = AF_INET, .sin_port = htons(locator.port)};
    std::memcpy(&storage_.v4.sin_addr, locator.host.data(), sizeof(in_addr));
  } else {
    storage_.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(locator.port), .sin6_scope_id = scope};
    std::memcpy(&storage_.v6.sin6_addr, locator.host.data(), sizeof(in6_addr));
  }
}

PortRange sending_part(PortRange range) {
  constexpr std::size_t kMostPaths = 64;
  if (range.size() == 0) return {};
  return {static_cast<std::uint16_t>(range.last + 1 - std::min(range.size() / 2, kMostPaths)), range.last};
}

PortRange receiving_part(PortRange range) {
  return {range.first, static_cast<std::uint16_t>(range.last - sending_part(range).size())};
}

Result<FileDescriptor> open_udp_socket(const Locator& local, unsigned scope, Sharing sharing) {
  SocketAddress address(local, scope);
  FileDescriptor opened(socket(address.get()->sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (opened.valid() && sharing != Sharing::kNone)
    set_option(opened, SOL_SOCKET, sharing == Sharing::kSending ? SO_REUSEADDR : SO_REUSEPORT, 1);
  if (opened.valid() && local.type == Locator::Type::kIpv6) set_option(opened, IPPROTO_IPV6, IPV6_V6ONLY, 1);
  if (!opened.valid() || bind(opened.get(), address.get(), address.size()) != 0) {
    const std::string cause = describe_errno(errno);
    return fail(fmt::format("cannot open a UDP socket on {}: {}", to_string(local), cause));
  }
  return opened;
}

std::optional<std::size_t> route_mtu(Locator from, const Locator& to) {
  from.port = 0;
  const Result<FileDescriptor> socket = open_udp_socket(from, 0);
  SocketAddress address(to, 0);
  const bool ipv4 = to.type == Locator::Type::kIpv4;
  int mtu = 0;
  socklen_t length = sizeof(mtu);
  if (!socket || connect(socket->get(), address.get(), address.size()) != 0 ||
      getsockopt(socket->get(), ipv4 ? IPPROTO_IP : IPPROTO_IPV6, ipv4 ? IP_MTU : IPV6_MTU, &mtu, &length) !=
          0) {
    return std::nullopt;
  }
  return mtu;
}

SegmentOption::SegmentOption(std::uint16_t segment_bytes) {
  const cmsghdr option{
      .cmsg_len = CMSG_LEN(sizeof(segment_bytes)), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
  std::memcpy(control_.data(), &option, sizeof(option));
  std::memcpy(control_.data() + CMSG_LEN(0), &segment_bytes, sizeof(segment_bytes));
}

bool set_option(const FileDescriptor& socket, int level, int name, int value) {
  return setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
}

void set_traffic_class(const FileDescriptor& socket, Locator::Type family, std::uint8_t dscp) {
  const bool ipv4 = family == Locator::Type::kIpv4;
  set_option(socket, ipv4 ? IPPROTO_IP : IPPROTO_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS, traffic_class_byte(dscp));
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace spindrift::io
