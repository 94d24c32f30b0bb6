#include "faults/tap.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "faults/inspection.h"

namespace spindrift::test {
namespace {

sockaddr_in on_loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

void Tap::stand_before(const Name& endpoint) {
  endpoint_ = endpoint;
  place_ = decode(endpoint).locators[0];
  socket_ = FileDescriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in own = on_loopback(0);
  socklen_t size = sizeof own;
  const int buffer_bytes = 4 * kMiB;
  must(setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes));
  must(bind(socket_.get(), reinterpret_cast<sockaddr*>(&own), size));
  must(getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&own), &size));
  place_.port = ntohs(own.sin_port);
  thread_ = std::thread(&Tap::relay, this);
}

Tap::~Tap() {
  stopping_ = true;
  shutdown(socket_.get(), SHUT_RD);  // ends the wait, though it reports that we are not connected
  if (thread_.joinable()) thread_.join();
}

Name Tap::name() const { return moved(endpoint_, place_); }

// An endpoint keeps the first address that it is given for a peer.
fi_addr_t Tap::insert_into(const Node& node) const {
  fi_addr_t index = node.insert(name());
  must(fi_recv(node.endpoint, nullptr, 0, nullptr, index, &index));
  must(fi_cancel(&node.endpoint->fid, &index));
  node.next_error();
  return index;
}

void Tap::set_filter(Filter filter) {
  const std::lock_guard lock(mutex_);
  filter_ = std::move(filter);
}

std::vector<Bytes> Tap::recording() const {
  const std::lock_guard lock(mutex_);
  return recording_;
}

void Tap::send(ByteView packet) const {
  const sockaddr_in target = on_loopback(decode(endpoint_).locators[0].port);
  sendto(socket_.get(), packet.data(), packet.size(), 0, reinterpret_cast<const sockaddr*>(&target),
         sizeof target);
}

void Tap::relay() {
  std::array<std::byte, 64 * kKiB> buffer{};
  while (!stopping_) {
    const ssize_t bytes = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (bytes <= 0) continue;
    const std::lock_guard lock(mutex_);
    Bytes packet(buffer.begin(), buffer.begin() + bytes);
    if (records_) recording_.push_back(packet);
    if (!filter_ || filter_(packet)) send(packet);
  }
}

}  // namespace spindrift::test
