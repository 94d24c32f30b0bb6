#include "io/udp/path_sockets.h"

#include <fmt/format.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/bytes.h"
#include "io/udp/socket.h"

namespace spindrift::io {
namespace {

// Firewalls and clouds count flows by their ports, so all ranks of a host send from the same ones. These lie
// just above the kernel's ephemeral range.
constexpr PortRange kCommonPorts = {61'000, 61'255};
// Sockets of its own spare a thread the others' locks and destinations. This many serve 32 threads.
constexpr std::size_t kMostForOwners = 2048;

void configure_for_sending(const FileDescriptor& socket, Locator::Type family) {
  set_option(socket, SOL_SOCKET, SO_SNDBUF, 4 * kMiB);
  set_option(socket, SOL_SOCKET, SO_RCVBUF, 0);  // nothing is ever read here
  // "Probe" forbids fragments, and ignores the kernel's cache of path sizes, which ICMP can poison.
  if (family == Locator::Type::kIpv4) {
    set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  } else {
    set_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
  }
}

}  // namespace

// A running majority vote. Connecting costs as much as several look-ups, so it takes a clear lead.
bool PathSocket::vote_for(const Locator& destination) {
  constexpr int kLeadToConnect = 8;
  if (destination != favourite_) {
    if (--lead_ > 0) return false;
    favourite_ = destination;
    lead_ = 0;
    connected_ = false;
  }
  if (lead_ < kLeadToConnect && ++lead_ == kLeadToConnect && !connected_) {
    SocketAddress address(destination, scope_);
    connected_ = connect(fd(), address.get(), address.size()) == 0;
  }
  return connected_;
}

bool PathSocket::set_segment_bytes(std::uint16_t bytes) {
  if (bytes != segment_bytes_ && set_option(socket_, SOL_UDP, UDP_SEGMENT, bytes)) segment_bytes_ = bytes;
  return bytes == segment_bytes_;
}

// A splice can name neither a destination nor a segment size. Unless the socket has both, an empty send that
// announces more begins the datagram.
long PathSocket::splice_to(const Locator& destination, std::uint16_t segment_bytes, const PagePipe& pipe) {
  const std::lock_guard lock(mutex_);
  if (vote_for(destination) && set_segment_bytes(segment_bytes)) return pipe.splice_to(fd());
  const long begun = send_addressed(destination, [&](int socket, sockaddr* address, socklen_t address_bytes) {
    SegmentOption option(segment_bytes);
    msghdr message{.msg_name = address, .msg_namelen = address_bytes};
    option.attach_to(message);
    return syscall(SYS_sendmsg, socket, &message, MSG_MORE);
  });
  if (begun < 0) return begun;
  const long sent = pipe.splice_to(fd());
  if (sent < 0) {
    const int error = errno;
    set_option(socket_, SOL_UDP, UDP_CORK, 0);  // or the next send would become part of this datagram
    errno = error;
  }
  return sent;
}

std::size_t PathSockets::affordable() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 8 : 0;
}

Result<std::shared_ptr<PathSockets>> PathSockets::share(const Interface& interface, const Options& options) {
  struct Registry {
    std::mutex mutex;
    std::multimap<std::string, std::weak_ptr<PathSockets>> by_name;
  };
  static Registry& registry = *new Registry;  // never destroyed: threads may outlive the static objects

  // Threads can be in different namespaces, where equal addresses mean different things.
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  const std::string name =
      fmt::format("{} {} {} {} {} {} {} {}", network.st_ino, interface.index, host_text(interface.locator),
                  options.count, options.ports.first, options.pinned, options.host_wide, options.dscp);

  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.by_name, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<PathSockets> least_used;
  std::size_t in_use = 0;
  for (const auto& [other_name, known] : registry.by_name) {
    const std::shared_ptr<PathSockets> other = known.lock();
    in_use += other ? other->size() : 0;
    if (!other || other_name != name) continue;
    if (other->owner_ == options.owner) return other;
    if (!least_used || other.use_count() < least_used.use_count()) least_used = other;
  }
  if (least_used && in_use + options.count > std::min(affordable() / 2, kMostForOwners)) return least_used;

  auto sockets = std::make_shared<PathSockets>();
  sockets->owner_ = options.owner;
  if (auto opened = sockets->open(interface, options); !opened) return tl::unexpected(opened.error());
  registry.by_name.emplace(name, sockets);
  return sockets;
}

Result<> PathSockets::open(const Interface& interface, const Options& options) {
  const bool in_range = options.ports.size() > 0;
  Locator local = interface.locator;
  std::size_t common_port = kCommonPorts.first;
  while (sockets_.size() < options.count) {
    const bool common = !in_range && options.host_wide && common_port <= kCommonPorts.last;
    local.port = static_cast<std::uint16_t>(in_range ? options.ports.first + sockets_.size()
                                            : common ? common_port++
                                                     : 0);
    Result<FileDescriptor> socket =
        open_udp_socket(local, interface.index, local.port != 0 ? Sharing::kSending : Sharing::kNone);
    if (!socket && common) continue;  // another program has it
    if (!socket) {
      if (sockets_.empty()) return tl::unexpected(socket.error());
      // Leave some for what is opened next.
      for (std::size_t surplus = sockets_.size() / 2; surplus > 0; --surplus) sockets_.pop_back();
      break;
    }
    configure_for_sending(*socket, local.type);
    set_traffic_class(*socket, local.type, options.dscp);
    if (options.pinned) set_option(*socket, SOL_SOCKET, SO_BINDTOIFINDEX, static_cast<int>(interface.index));
    sockets_.emplace_back(std::move(*socket), interface.index);
  }
  return {};
}

}  // namespace spindrift::io
