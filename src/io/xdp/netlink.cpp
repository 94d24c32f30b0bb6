#include "io/xdp/netlink.h"

#include <cerrno>
#include <cstring>

#include "io/udp/socket.h"

namespace spindrift::io::xdp {

ByteView NetlinkMessage::attribute_after(unsigned header_bytes, std::uint16_t name) const {
  Netlink::Attribute wanted{.name = name};
  const auto visit = [](const nlattr* attribute, void* context) {
    auto& found = *static_cast<Netlink::Attribute*>(context);
    if (mnl_attr_get_type(attribute) != found.name) return MNL_CB_OK;
    found.value = {static_cast<const std::byte*>(mnl_attr_get_payload(attribute)),
                   mnl_attr_get_payload_len(attribute)};
    return MNL_CB_STOP;
  };
  mnl_attr_parse(message_, header_bytes, visit, &wanted);
  return wanted.value;
}

Result<Netlink> Netlink::open(std::uint32_t groups) {
  Netlink link;
  link.socket_.reset(mnl_socket_open2(NETLINK_ROUTE, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (link.socket_ && mnl_socket_bind(link.socket_.get(), groups, MNL_SOCKET_AUTOPID) == 0) return link;
  return fail("cannot open a netlink socket: " + describe_errno(errno));
}

// The kernel has answered by the time the question's system call returns.
NetlinkMessage Netlink::ask(std::uint16_t type, ByteView header,
                            std::initializer_list<Attribute> attributes) {
  nlmsghdr* const question = mnl_nlmsg_put_header(buffer_.data());
  question->nlmsg_type = type;
  question->nlmsg_flags = NLM_F_REQUEST;
  std::memcpy(mnl_nlmsg_put_extra_header(question, header.size()), header.data(), header.size());
  for (const auto& [name, value] : attributes) {
    if (!value.empty()) mnl_attr_put(question, name, value.size(), value.data());
  }
  if (mnl_socket_sendto(socket_.get(), question, question->nlmsg_len) < 0) return {};
  return mnl_nlmsg_ok(first_message(), receive()) ? NetlinkMessage(first_message()) : NetlinkMessage();
}

bool Netlink::read_news(const std::function<void(const NetlinkMessage&)>& handle) {
  for (bool complete = true;;) {
    int bytes = receive();
    if (bytes < 0) {
      // The socket has overflowed, or a message was longer than our buffer.
      if (errno != ENOBUFS && errno != ENOSPC) return complete;
      complete = false;
    }
    for (auto* next = first_message(); mnl_nlmsg_ok(next, bytes); next = mnl_nlmsg_next(next, &bytes))
      handle(NetlinkMessage(next));
  }
}

int Netlink::receive() {
  return static_cast<int>(mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size()));
}

}  // namespace spindrift::io::xdp
