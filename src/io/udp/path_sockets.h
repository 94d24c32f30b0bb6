#pragma once

#include <cerrno>
#include <deque>
#include <memory>
#include <mutex>

#include "base/file_descriptor.h"
#include "base/result.h"
#include "io/interface.h"
#include "io/udp/page_pipe.h"
#include "io/udp/socket.h"

namespace spindrift::io {

// A send-only socket. A connected one saves the kernel a route look-up for each packet, so it connects to
// the destination that it mostly sends to. It still reaches all others, from the same port.
class PathSocket {
 public:
  PathSocket(FileDescriptor socket, unsigned scope) : socket_(std::move(socket)), scope_(scope) {}

  int fd() const { return socket_.get(); }

  // Calls send(fd, address, address_bytes), where the address is null if the socket is connected to it.
  template <typename Send>
  long send_to(const Locator& destination, Send&& send) {
    const std::lock_guard lock(mutex_);
    if (segment_bytes_ != 0) [[unlikely]] {
      set_segment_bytes(0);
    }
    if (vote_for(destination)) {
      if (const long result = send(fd(), nullptr, 0); result >= 0) return result;
    }
    return send_addressed(destination, send);
  }

  // Sends what the pipe holds, cut into packets of that size. Returns as send() does.
  long splice_to(const Locator& destination, std::uint16_t segment_bytes, const PagePipe& pipe);

 private:
  // A connected socket hears of its peer's ICMP errors, and fails the next send with them, whomever it is
  // for.
  template <typename Send>
  long send_addressed(const Locator& destination, Send&& send) {
    SocketAddress address(destination, scope_);
    const long result = send(fd(), address.get(), address.size());
    return result >= 0 || errno == EAGAIN ? result : send(fd(), address.get(), address.size());
  }
  bool vote_for(const Locator& destination);
  bool set_segment_bytes(std::uint16_t bytes);

  FileDescriptor socket_;
  unsigned scope_;
  std::mutex mutex_;  // endpoints in other threads may share the socket, and all of this state
  Locator favourite_;
  int lead_ = 0;  // of the favourite over all others
  bool connected_ = false;
  std::uint16_t segment_bytes_ = 0;  // the socket's option
};

// The send-only sockets of one local address. Each has its own source port, which switches hash to a path.
class PathSockets {
 public:
  struct Options {
    std::size_t count = 0;
    PortRange ports;         // at least as many
    bool pinned = false;     // to the interface, where the routing table would pick another on its subnet
    bool host_wide = false;  // without `ports`: the same ports as every other process of this host
    std::uint8_t dscp = 0;
    const void* owner = nullptr;  // equal for endpoints that never send at the same time
  };

  // The application needs descriptors too, so an endpoint should take no more than this.
  static std::size_t affordable();

  // Endpoints of one owner share them, and so do all owners unless descriptors are plentiful. There may be
  // fewer than wanted when descriptors run out.
  static Result<std::shared_ptr<PathSockets>> share(const Interface& interface, const Options& options);

  std::size_t size() const { return sockets_.size(); }
  PathSocket& operator[](std::size_t path) { return sockets_[path]; }

 private:
  Result<> open(const Interface& interface, const Options& options);

  std::deque<PathSocket> sockets_;
  const void* owner_ = nullptr;
};

}  // namespace spindrift::io
