#include "cli/doctor/probe_sockets.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "io/clock.h"
#include "wire/packet.h"

namespace spindrift::cli::doctor {
namespace {

struct alignas(cmsghdr) ControlSpace {
  std::array<std::byte, 256> bytes{};
};

template <typename Value>
std::optional<Value> option_in(msghdr& message, int level, int type) {
  for (cmsghdr* option = CMSG_FIRSTHDR(&message); option != nullptr; option = CMSG_NXTHDR(&message, option)) {
    if (option->cmsg_level != level || option->cmsg_type != type) continue;
    return ByteReader({reinterpret_cast<const std::byte*>(CMSG_DATA(option)), sizeof(Value)}).read<Value>();
  }
  return std::nullopt;
}

template <typename Value>
void attach_option(msghdr& message, int level, int type, const Value& value) {
  message.msg_controllen = CMSG_SPACE(sizeof(value));
  auto* const option = static_cast<cmsghdr*>(message.msg_control);
  *option = {.cmsg_len = CMSG_LEN(sizeof(value)), .cmsg_level = level, .cmsg_type = type};
  std::memcpy(CMSG_DATA(option), &value, sizeof(value));
}

}  // namespace

Result<ProbeSocket> ProbeSocket::open(const Locator& local) {
  Result<FileDescriptor> socket = io::open_udp_socket(local, 0);
  if (!socket) return tl::unexpected(socket.error());
  const bool is_ipv4 = local.type == Locator::Type::kIpv4;
  io::set_option(*socket, SOL_SOCKET, SO_RCVBUF, 4 * kMiB);
  io::set_option(*socket, SOL_SOCKET, SO_TIMESTAMPNS, 1);
  io::set_option(*socket, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_PKTINFO : IPV6_RECVPKTINFO, 1);
  io::set_option(*socket, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_RECVTTL : IPV6_RECVHOPLIMIT, 1);
  ProbeSocket opened;
  opened.locator_ = bound_locator(socket->get());
  opened.socket_ = std::move(*socket);
  return opened;
}

Result<ProbeSocket> ProbeSocket::open_within(Locator local, io::PortRange ports) {
  for (local.port = ports.last;; --local.port) {
    if (auto opened = open(local); opened || local.port == ports.first) return opened;
  }
}

std::optional<Arrival> ProbeSocket::receive() const {
  std::array<std::byte, wire::kMaxPacketBytes> buffer;
  sockaddr_storage source{};
  ControlSpace control;
  iovec piece{buffer.data(), buffer.size()};
  msghdr message{.msg_name = &source,
                 .msg_namelen = sizeof(source),
                 .msg_iov = &piece,
                 .msg_iovlen = 1,
                 .msg_control = &control,
                 .msg_controllen = sizeof(control)};
  const ssize_t bytes = recvmsg(fd(), &message, 0);
  if (bytes < 0) return std::nullopt;

  Arrival arrival{
      .bytes = Message(buffer.begin(), buffer.begin() + bytes),
      .source = io::ip_locator(reinterpret_cast<sockaddr*>(&source)).value_or(Locator()),
      .destination = {.type = locator_.type},
      .at = io::to_nanos(option_in<timespec>(message, SOL_SOCKET, SCM_TIMESTAMPNS).value_or(timespec()))};
  if (const auto ipv4 = option_in<in_pktinfo>(message, IPPROTO_IP, IP_PKTINFO)) {
    std::memcpy(arrival.destination.host.data(), &ipv4->ipi_addr, sizeof(in_addr));
    arrival.hops_left = option_in<int>(message, IPPROTO_IP, IP_TTL).value_or(0);
  } else if (const auto ipv6 = option_in<in6_pktinfo>(message, IPPROTO_IPV6, IPV6_PKTINFO)) {
    std::memcpy(arrival.destination.host.data(), &ipv6->ipi6_addr, sizeof(in6_addr));
    arrival.hops_left = option_in<int>(message, IPPROTO_IPV6, IPV6_HOPLIMIT).value_or(0);
  }
  return arrival;
}

// The kernel refuses a broadcast address as the source, so a question to everyone gets no answer.
void ProbeSocket::answer(const Arrival& question, ByteView bytes) const {
  io::SocketAddress asker(question.source, 0);
  ControlSpace control;
  iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{.msg_name = asker.get(),
                 .msg_namelen = asker.size(),
                 .msg_iov = &piece,
                 .msg_iovlen = 1,
                 .msg_control = &control};
  ByteReader asked(std::as_bytes(std::span(question.destination.host)));
  if (locator_.type == Locator::Type::kIpv4) {
    attach_option(message, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = asked.read<in_addr>()});
  } else {
    attach_option(message, IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{.ipi6_addr = asked.read<in6_addr>()});
  }
  sendmsg(fd(), &message, 0);
}

Locator bound_locator(int socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  getsockname(socket, address, &length);
  return io::ip_locator(address).value_or(Locator());
}

int send_datagram(int socket, const Locator& destination, ByteView bytes) {
  io::SocketAddress address(destination, 0);
  return sendto(socket, bytes.data(), bytes.size(), 0, address.get(), address.size()) < 0 ? errno : 0;
}

void wait_for_input(std::span<const int> sockets, Nanos deadline) {
  std::vector<pollfd> waits;
  for (const int socket : sockets) waits.push_back({.fd = socket, .events = POLLIN});
  const timespec patience = io::to_timespec(std::max<Nanos>(deadline - io::now(), 0));
  ppoll(waits.data(), waits.size(), &patience, nullptr);
}

std::size_t paths_of_rail(const runtime::Settings& settings, std::size_t rails) {
  constexpr std::size_t kLeastOfRail = 16;
  const std::size_t in_range =
      settings.ports.size() > 0 ? io::sending_part(settings.ports).size() : kMostPaths;
  return std::min({settings.paths, std::max(settings.paths / rails, kLeastOfRail), in_range});
}

Result<EndpointSockets> EndpointSockets::open(std::vector<io::Interface> rails,
                                              const runtime::Settings& settings) {
  std::erase_if(rails, [](const io::Interface& rail) { return rail.locator.type == Locator::Type::kMac; });
  if (rails.empty()) return fail("the probe needs an interface with an IP address");
  auto receiver =
      ProbeSocket::open_within({.type = rails.front().locator.type}, io::receiving_part(settings.ports));
  if (!receiver) return tl::unexpected(receiver.error());
  EndpointSockets sockets{.rails = rails, .receiver = std::move(*receiver)};
  const std::size_t count = std::clamp<std::size_t>(io::PathSockets::affordable() / rails.size(), 1,
                                                    paths_of_rail(settings, rails.size()));
  for (const io::Interface& rail : rails) {
    const auto paths = io::PathSockets::share(
        rail, {.count = count,
               .ports = io::sending_part(settings.ports),
               .pinned = std::ranges::count(rails, io::subnet_of(rail), io::subnet_of) > 1});
    if (!paths) return tl::unexpected(paths.error());
    sockets.paths.push_back(*paths);
  }
  return sockets;
}

}  // namespace spindrift::cli::doctor
