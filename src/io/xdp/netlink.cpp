#include "io/xdp/netlink.h"

#include <sys/syscall.h>

#include <cerrno>

#include "io/udp/socket.h"

namespace spindrift::io::xdp {
namespace {

// One that the buffer has cut short still has its type and its first attributes.
NetlinkMessage pop_message(ByteView& rest) {
  const auto header = ByteReader(rest).read<nlmsghdr>();
  const ByteView whole =
      rest.first(std::min<std::size_t>(std::max<std::size_t>(header.nlmsg_len, sizeof(header)), rest.size()));
  rest = rest.subspan(std::min<std::size_t>(NLMSG_ALIGN(whole.size()), rest.size()));
  if (whole.size() < sizeof(header)) return {};
  return {.type = header.nlmsg_type, .body = whole.subspan(sizeof(header))};
}

}  // namespace

ByteView NetlinkMessage::attribute_after(std::size_t header_bytes, std::uint16_t name) const {
  for (std::size_t at = header_bytes; at + sizeof(rtattr) <= body.size();) {
    const auto found = ByteReader(body.subspan(at)).read<rtattr>();
    if (found.rta_len < sizeof(rtattr) || at + found.rta_len > body.size()) break;
    if (found.rta_type == name) return body.subspan(at + sizeof(rtattr), found.rta_len - sizeof(rtattr));
    at += RTA_ALIGN(found.rta_len);
  }
  return {};
}

Result<Netlink> Netlink::open(std::uint32_t groups) {
  Netlink link;
  link.socket_ = FileDescriptor(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = groups};
  if (link.socket_.valid() &&
      bind(link.socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) {
    return link;
  }
  return fail("cannot open a netlink socket: " + describe_errno(errno));
}

// The kernel has answered by the time the question's system call returns. Every part is of aligned size.
NetlinkMessage Netlink::ask(std::uint16_t type, ByteView header,
                            std::initializer_list<Attribute> attributes) {
  ByteWriter writer(ByteSpan(buffer_).subspan(sizeof(nlmsghdr)));
  writer.append(header);
  for (const auto& [name, value] : attributes) {
    if (value.empty()) continue;
    writer.write(
        rtattr{.rta_len = static_cast<std::uint16_t>(sizeof(rtattr) + value.size()), .rta_type = name});
    writer.append(value);
  }
  const auto bytes = static_cast<std::uint32_t>(sizeof(nlmsghdr) + writer.written().size());
  ByteWriter(buffer_).write(nlmsghdr{.nlmsg_len = bytes, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST});
  if (syscall(SYS_sendto, socket_.get(), buffer_.data(), bytes, 0, nullptr, 0) < 0) return {};
  ByteView answer = receive();
  return pop_message(answer);
}

bool Netlink::read_news(const std::function<void(const NetlinkMessage&)>& handle) {
  for (bool complete = true;;) {
    ByteView rest = receive();
    if (rest.empty() && errno != ENOBUFS) return complete;
    complete &= !rest.empty();
    while (!rest.empty()) handle(pop_message(rest));
  }
}

ByteView Netlink::receive() {
  const long bytes =
      syscall(SYS_recvfrom, socket_.get(), buffer_.data(), buffer_.size(), 0, nullptr, nullptr);
  return ByteView(buffer_).first(std::max(bytes, 0L));
}

}  // namespace spindrift::io::xdp
