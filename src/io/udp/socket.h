#pragma once

#include <netinet/in.h>
#include <netinet/ip.h>
#include <sys/socket.h>

#include <optional>
#include <string>

#include "base/address.h"
#include "base/file_descriptor.h"
#include "base/result.h"

namespace spindrift::io {

class SocketAddress {
 public:
  // `scope` is the interface's index, which a link-local IPv6 address needs.
  SocketAddress(const Locator& locator, unsigned scope);

  sockaddr* get() { return &storage_.any; }
  socklen_t size() const {
    return storage_.any.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  }

 private:
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } storage_{.v6 = {}};
};

// From `first` to `last`. Zero stands for any port.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;

  std::size_t size() const { return first == 0 ? 0 : last - first + 1U; }
  bool operator==(const PortRange&) const = default;
};

// A range that a firewall passes. Sockets that only send can share their ports among processes, so a few at
// its end serve a whole host.
PortRange sending_part(PortRange range);
PortRange receiving_part(PortRange range);

// With whom a socket shares its port.
enum class Sharing : std::uint8_t {
  kNone,
  kSending,    // any socket that only sends
  kReceiving,  // the other sockets of one endpoint
};

// Non-blocking, closed on exec, and bound; to any free port when the locator's is zero.
Result<FileDescriptor> open_udp_socket(const Locator& local, unsigned scope,
                                       Sharing sharing = Sharing::kNone);

// The MTU of the route between two hosts, or nothing when the kernel does not say.
std::optional<std::size_t> route_mtu(Locator from, const Locator& to);

// The control message that has a send cut into packets.
class SegmentOption {
 public:
  explicit SegmentOption(std::uint16_t segment_bytes);
  void attach_to(msghdr& message) {
    message.msg_control = control_.data();
    message.msg_controllen = control_.size();
  }

 private:
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> control_{};
};

bool set_option(const FileDescriptor& socket, int level, int name, int value);

// The IP header's byte of traffic class, for a packet that switches may mark.
constexpr std::uint8_t traffic_class_byte(std::uint8_t dscp) {
  return static_cast<std::uint8_t>(dscp << 2 | IPTOS_ECN_ECT0);
}
void set_traffic_class(const FileDescriptor& socket, Locator::Type family, std::uint8_t dscp);

std::string describe_errno(int number);

}  // namespace spindrift::io
