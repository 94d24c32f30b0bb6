#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include <functional>
#include <initializer_list>
#include <memory>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace spindrift::io::xdp {

// A message of the kernel's routing protocol: a header that depends on its type, then attributes.
class NetlinkMessage {
 public:
  NetlinkMessage() = default;
  explicit NetlinkMessage(const nlmsghdr* message) : message_(message) {}

  std::uint16_t type() const { return message_ != nullptr ? message_->nlmsg_type : NLMSG_NOOP; }

  // These two are only for a message whose type has this header.
  template <typename Header>
  const Header& header() const {
    return *static_cast<const Header*>(mnl_nlmsg_get_payload(message_));
  }

  // Empty when it has none.
  template <typename Header>
  ByteView attribute(std::uint16_t name) const {
    return attribute_after(sizeof(Header), name);
  }

 private:
  ByteView attribute_after(unsigned header_bytes, std::uint16_t name) const;

  const nlmsghdr* message_ = nullptr;
};

// A routing socket that never blocks. A message is valid until the next call.
class Netlink {
 public:
  // One with an empty value is left out.
  struct Attribute {
    std::uint16_t name;
    ByteView value;
  };

  // `groups` are those whose news it wants. Such a socket is not for asking.
  static Result<Netlink> open(std::uint32_t groups = 0);

  // The answer is of type NLMSG_ERROR, or NLMSG_NOOP, when there is none.
  NetlinkMessage ask(std::uint16_t type, ByteView header, std::initializer_list<Attribute> attributes);
  // False when some news has been lost.
  bool read_news(const std::function<void(const NetlinkMessage&)>& handle);

 private:
  struct Close {
    void operator()(mnl_socket* socket) const { mnl_socket_close(socket); }
  };

  // The bytes read, or -1 and errno.
  int receive();
  const nlmsghdr* first_message() const { return reinterpret_cast<const nlmsghdr*>(buffer_.data()); }

  std::unique_ptr<mnl_socket, Close> socket_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(8 * kKiB);
};

}  // namespace spindrift::io::xdp
