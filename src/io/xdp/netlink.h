#pragma once

#include <linux/rtnetlink.h>

#include <cstring>
#include <functional>
#include <initializer_list>
#include <vector>

#include "base/bytes.h"
#include "base/file_descriptor.h"
#include "base/result.h"

namespace spindrift::io::xdp {

// A message of the kernel's routing protocol: a header that depends on its type, then attributes.
struct NetlinkMessage {
  std::uint16_t type = NLMSG_NOOP;
  ByteView body;

  template <typename Header>
  Header header() const {
    return ByteReader(body).read<Header>();
  }

  // Empty when it has none.
  template <typename Header>
  ByteView attribute(std::uint16_t name) const {
    return attribute_after(NLMSG_ALIGN(sizeof(Header)), name);
  }

 private:
  ByteView attribute_after(std::size_t header_bytes, std::uint16_t name) const;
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
  // Empty, with errno set, when there is nothing.
  ByteView receive();

  FileDescriptor socket_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(8 * kKiB);
};

}  // namespace spindrift::io::xdp
