#include "io/udp/udp_sender.h"

#include <netinet/udp.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>

namespace spindrift::io {
namespace {

// Up to this size, joining the pieces ourselves is cheaper than having the kernel import a gather list.
constexpr std::size_t kMaxJoinedBytes = 512;

msghdr message_to(SocketAddress& destination, std::span<const iovec> pieces) {
  return {.msg_name = destination.get(),
          .msg_namelen = destination.size(),
          .msg_iov = const_cast<iovec*>(pieces.data()),
          .msg_iovlen = pieces.size()};
}

// A kernel before 4.18 would ignore the segment size and send one giant datagram.
bool kernel_segments(int socket) {
  int size = 0;
  socklen_t length = sizeof(size);
  return getsockopt(socket, SOL_UDP, UDP_SEGMENT, &size, &length) == 0;
}

int error_of(long result) { return result < 0 ? errno : 0; }

}  // namespace

UdpSender::UdpSender(std::shared_ptr<const PathSockets> sockets, unsigned scope, bool offload)
    : sockets_(std::move(sockets)), scope_(scope), segments_(offload && kernel_segments((*sockets_)[0])) {}

int UdpSender::send(const Burst& burst) {
  SocketAddress destination(burst.destination(), scope_);
  ++sends_;
  int error = 0;
  if (burst.packets() == 1) {
    error = send_packet(burst, destination);
  } else if (!segments_) {
    error = send_each(burst, destination);
  } else if (error = send_segmented(burst, destination); error == EIO || error == EINVAL) {
    // Some devices and tunnels cannot, and say so only now.
    error = send_each(burst, destination);
    segments_ = error != 0;
  }
  if (error == 0) return 0;
  ++failed_sends_;
  return error == EAGAIN || error == ENOBUFS || error == ENOMEM || error == EINTR ? 0 : error;
}

// The system calls are made directly because libc's wrappers are cancellation points: a thread cancelled
// in one would unwind through the engine with its lock held.
int UdpSender::send_packet(const Burst& burst, SocketAddress& destination) {
  const int socket = (*sockets_)[burst.path()];
  if (burst.bytes() > kMaxJoinedBytes) {
    const msghdr message = message_to(destination, burst.pieces());
    return error_of(syscall(SYS_sendmsg, socket, &message, 0));
  }
  std::array<std::byte, kMaxJoinedBytes> joined;
  ByteWriter writer(joined);
  for (const iovec& piece : burst.pieces())
    writer.append({static_cast<std::byte*>(piece.iov_base), piece.iov_len});
  return error_of(
      syscall(SYS_sendto, socket, joined.data(), burst.bytes(), 0, destination.get(), destination.size()));
}

int UdpSender::send_segmented(const Burst& burst, SocketAddress& destination) {
  const auto segment_bytes = static_cast<std::uint16_t>(burst.segment_bytes());
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(segment_bytes))> control{};
  msghdr message = message_to(destination, burst.pieces());
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* option = CMSG_FIRSTHDR(&message);
  option->cmsg_len = CMSG_LEN(sizeof(segment_bytes));
  option->cmsg_level = SOL_UDP;
  option->cmsg_type = UDP_SEGMENT;
  std::memcpy(CMSG_DATA(option), &segment_bytes, sizeof(segment_bytes));
  const int error = error_of(syscall(SYS_sendmsg, (*sockets_)[burst.path()], &message, 0));
  segmented_sends_ += error == 0 ? 1 : 0;
  return error;
}

int UdpSender::send_each(const Burst& burst, SocketAddress& destination) {
  std::array<mmsghdr, Burst::kMaxPackets> messages;
  for (std::size_t packet = 0; packet < burst.packets(); ++packet) {
    messages[packet] = {.msg_hdr = message_to(destination, burst.pieces_of(packet))};
  }
  for (std::size_t sent = 0; sent < burst.packets();) {
    const long count =
        syscall(SYS_sendmmsg, (*sockets_)[burst.path()], &messages[sent], burst.packets() - sent, 0);
    if (count < 0) return errno;
    sent += count;
  }
  return 0;
}

void UdpSender::report(CounterSink& sink) const {
  sink.count("path_sockets", paths());
  sink.count("sends", sends_);
  sink.count("segmented_sends", segmented_sends_);
  sink.count("failed_sends", failed_sends_);
}

}  // namespace spindrift::io
