#include "shm/handshake.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstring>

#include "shm/context.h"

namespace spindrift::shm {
namespace {

// Anyone on the host can list these names, so they hold nothing secret.
class SocketName {
 public:
  explicit SocketName(const Locator& locator) {
    const auto written = fmt::format_to_n(name_.sun_path + 1, sizeof(name_.sun_path) - 1, "spindrift-{}/{}",
                                          kLayoutVersion, to_string(locator));
    bytes_ = static_cast<socklen_t>(written.out - reinterpret_cast<char*>(&name_));
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name_); }
  socklen_t bytes() const { return bytes_; }

 private:
  sockaddr_un name_{.sun_family = AF_UNIX};
  socklen_t bytes_;
};

// A hello with room for exactly one descriptor.
struct Envelope {
  explicit Envelope(Hello& hello) : body{&hello, sizeof(hello)} {}

  iovec body;
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &body,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

PrivateDescriptor new_socket() {
  return PrivateDescriptor([] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

}  // namespace

Result<PrivateDescriptor> listen_at(const Locator& locator) {
  const SocketName name(locator);
  PrivateDescriptor listener = new_socket();
  if (!listener.valid() || bind(listener.get(), name.get(), name.bytes()) != 0 ||
      listen(listener.get(), INT_MAX) != 0) {
    const int error = errno;
    return fail(describe(fmt::format("listening on a Unix socket for {}", to_string(locator)), error));
  }
  return listener;
}

Result<PrivateDescriptor> dial(const Locator& locator) {
  const SocketName name(locator);
  PrivateDescriptor socket = new_socket();
  if (!socket.valid()) return fail(describe("making a Unix socket", errno));
  if (connect(socket.get(), name.get(), name.bytes()) != 0) {
    if (errno == ECONNREFUSED) return PrivateDescriptor();
    if (errno == EAGAIN) return fail("more peers wait for it than net.core.somaxconn allows");
    return fail(describe("connecting a Unix socket", errno));
  }
  if (!same_user_pid(socket.get())) return PrivateDescriptor();
  return socket;
}

std::optional<pid_t> same_user_pid(int socket) {
  ucred credentials{};
  socklen_t bytes = sizeof(credentials);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) != 0) return std::nullopt;
  if (credentials.uid != geteuid()) return std::nullopt;
  return credentials.pid;
}

int send_hello(int socket, const Hello& hello, int file) {
  Hello body = hello;
  Envelope envelope(body);
  auto* rights = reinterpret_cast<cmsghdr*>(envelope.control.data());
  rights->cmsg_len = CMSG_LEN(sizeof(file));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &file, sizeof(file));
  return sendmsg(socket, &envelope.message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

Greeting receive_hello(int socket) {
  Greeting greeting;
  Envelope envelope(greeting.hello);
  ssize_t bytes = 0;
  // Peeking, since a descriptor that finds no free number would be lost with its message.
  greeting.file = PrivateDescriptor([&] {
    int file = -1;
    bytes = recvmsg(socket, &envelope.message, MSG_PEEK | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    cmsghdr* rights = bytes < 0 ? nullptr : CMSG_FIRSTHDR(&envelope.message);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(file))) {
      std::memcpy(&file, CMSG_DATA(rights), sizeof(file));
    }
    return file;
  });

  if (bytes < 0 && errno == EAGAIN) {
    greeting.state = Greeting::State::kNotYet;
  } else if (bytes == sizeof(Hello) && greeting.file.valid()) {
    recv(socket, nullptr, 0, 0);
    greeting.state = Greeting::State::kReceived;
  } else if (bytes == sizeof(Hello) && (envelope.message.msg_flags & MSG_CTRUNC) != 0) {
    greeting.state = Greeting::State::kNoDescriptorFree;
  }
  return greeting;
}

}  // namespace spindrift::shm
