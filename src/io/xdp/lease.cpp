#include "io/xdp/lease.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

namespace spindrift::io::xdp {
namespace {

template <typename Join>
PrivateDescriptor socket_at(unsigned interface, const std::string& what, Join join) {
  // The number is that of the maps' layout, and of what holders tell newcomers.
  const std::string name = fmt::format("spindrift-xdp-1/{}/{}", interface, what);
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t name_bytes = name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name_bytes);
  PrivateDescriptor opened([] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (opened.valid() && join(opened.get(), reinterpret_cast<sockaddr*>(&address), size) == 0) return opened;
  return {};
}

}  // namespace

PrivateDescriptor take_lease(unsigned interface, const std::string& what) {
  return socket_at(interface, what, bind);
}

PrivateDescriptor call_holder(unsigned interface, const std::string& what) {
  return socket_at(interface, what, connect);
}

bool RetryTimer::wait() const {
  if (now() >= ends_at_) return false;
  const timespec pause = to_timespec(2 * kMillisecond);
  nanosleep(&pause, nullptr);
  return true;
}

}  // namespace spindrift::io::xdp
