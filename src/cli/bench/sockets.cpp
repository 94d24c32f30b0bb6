#include "cli/bench/sockets.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include "cli/bench/control_channel.h"
#include "io/clock.h"

namespace spindrift::cli::bench {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0)
    throw BenchError(fmt::format("cannot find the host {}: {}", host, gai_strerror(error)));
  return {found, freeaddrinfo};
}

FileDescriptor stream_socket(int family) {
  return FileDescriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Zero or an errno.
int connect_by(const FileDescriptor& socket, const addrinfo& address, Nanos deadline) {
  if (!socket.valid() ||
      (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS))
    return errno;
  if (!wait_for(socket.get(), POLLOUT, deadline)) return ETIMEDOUT;
  int error = 0;
  socklen_t bytes = sizeof(error);
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &bytes);
  return error;
}

sockaddr_storage address_of(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t bytes = sizeof(address);
  query(socket, reinterpret_cast<sockaddr*>(&address), &bytes);
  return address;
}

}  // namespace

FileDescriptor listen_on(const std::string& address, std::uint16_t port) {
  const std::string any = stream_socket(AF_INET6).valid() ? "::" : "0.0.0.0";
  const Addresses local = resolve(address.empty() ? any : address, port);
  FileDescriptor listener = stream_socket(local->ai_family);
  const int on = 1;
  const int off = 0;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  if (bind(listener.get(), local->ai_addr, local->ai_addrlen) != 0 || listen(listener.get(), 8) != 0)
    throw BenchError(fmt::format("cannot listen on TCP port {}: {}", port, std::strerror(errno)));
  return listener;
}

std::uint16_t port_of(const FileDescriptor& socket) {
  // Both families keep it in the same place.
  const sockaddr_storage address = address_of(socket.get(), getsockname);
  return ntohs(reinterpret_cast<const sockaddr_in&>(address).sin_port);
}

bool is_known_host(const std::string& name) try {
  return resolve(name, 0) != nullptr;
} catch (const BenchError&) {
  return false;
}

FileDescriptor connect_to(const std::string& host, std::uint16_t port, Nanos patience_ns) {
  const Addresses addresses = resolve(host, port);
  for (const Nanos deadline = io::now() + patience_ns;;
       std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    int error = 0;
    for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
      FileDescriptor socket = stream_socket(address->ai_family);
      error = connect_by(socket, *address, io::now() + patience_ns);
      if (error == 0) return socket;
    }
    if (error == ECONNREFUSED && io::now() < deadline) continue;
    throw BenchError(fmt::format("cannot reach {} on TCP port {}: {}; {}", host, port, std::strerror(error),
                                 error == ECONNREFUSED
                                     ? "no listener runs there, or a firewall rejects the call"
                                     : "is there a route, and does the firewall allow it?"));
  }
}

Hosts hosts_of(int socket) {
  return {host_in(address_of(socket, getsockname)), host_in(address_of(socket, getpeername))};
}

std::string host_in(const sockaddr_storage& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const in6_addr& ipv6 = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  if (address.ss_family == AF_INET) {
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in&>(address).sin_addr, text.data(), text.size());
  } else if (address.ss_family == AF_INET6) {
    const bool mapped = IN6_IS_ADDR_V4MAPPED(&ipv6);
    inet_ntop(mapped ? AF_INET : AF_INET6, &ipv6.s6_addr[mapped ? 12 : 0], text.data(), text.size());
  }
  return text.data();
}

}  // namespace spindrift::cli::bench
