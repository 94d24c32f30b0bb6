#include "io/udp/udp_sender.h"

#include <linux/sockios.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/prefetch.h"

namespace spindrift::io {
namespace {

// Up to this size, joining the pieces ourselves is cheaper than having the kernel import a gather list.
constexpr std::size_t kMaxJoinedBytes = 512;
constexpr std::size_t kManyPieces = 16;
// A sandbox may forbid the calls, and a device may refuse such pages.
constexpr int kMostSpliceRefusals = 8;
// Packets that wait for a dead neighbour's address can fill a socket for seconds, and must not stop the rest.
constexpr Nanos kLongestBlockNs = 250 * kMillisecond;

msghdr message_to(sockaddr* address, socklen_t address_bytes, std::span<const iovec> pieces) {
  return {.msg_name = address,
          .msg_namelen = address_bytes,
          .msg_iov = const_cast<iovec*>(pieces.data()),
          .msg_iovlen = pieces.size()};
}

// The kernel waits for the cache misses of one piece before it starts on the next. Packets of one piece have
// just been written, and are in the cache.
bool has_many_short_pieces(const Burst& burst) {
  return burst.pieces().size() > std::max(burst.packets(), kManyPieces) &&
         burst.segment_bytes() < kShortCopyBytes;
}

// A peer's ICMP error, or a shortage.
bool may_pass(int error) {
  constexpr std::array kPassing = {ECONNREFUSED, EHOSTUNREACH, ENETUNREACH, EMSGSIZE,
                                   ENOBUFS,      ENOMEM,       EMFILE,      ENFILE};
  return std::ranges::count(kPassing, error) > 0;
}

// A kernel before 4.18 would ignore the segment size and send one giant datagram.
bool kernel_segments(int socket) {
  int size = 0;
  socklen_t length = sizeof(size);
  return getsockopt(socket, SOL_UDP, UDP_SEGMENT, &size, &length) == 0;
}

}  // namespace

UdpSender::UdpSender(std::vector<std::shared_ptr<PathSockets>> rails, bool offload)
    : rails_(std::move(rails)),
      segments_(offload && kernel_segments((*rails_[0])[0].fd())),
      splice_attempts_left_(PagePipe::is_supported() ? kMostSpliceRefusals : 0) {
  for (const auto& rail : rails_) last_sent_at_.emplace_back(rail->size(), 0);
}

std::size_t UdpSender::paths() const { return std::ranges::min(rails_, {}, &PathSockets::size)->size(); }

[[gnu::flatten]] int UdpSender::send(const Burst& burst, Nanos now) {
  ++sends_;
  sent_packets_ = 0;
  last_sent_at_[burst.rail()][burst.path()] = now;
  int error = send_somehow(burst);
  if (error == 0) [[likely]] {
    return 0;
  }
  // The kernel could not read the application's memory. Our own copy faults, which the application can see
  // and perhaps repair.
  if (error == EFAULT) error = send_somehow(keep(burst));
  if (error == EAGAIN) {
    keep(burst);
    blocked_since_ = now;
    ++blocked_sends_;
    return 0;
  }
  if (error != 0) ++failed_sends_;
  return error == ENOBUFS || error == ENOMEM || error == EINTR || error == EMSGSIZE ? 0 : error;
}

const Burst& UdpSender::keep(const Burst& burst) {
  if (!kept_) kept_ = std::make_unique<Burst>();
  kept_bytes_.resize(burst.bytes());
  kept_->reset(burst.destination(), burst.path(), burst.rail());
  for (std::size_t packet = 0; packet < burst.packets(); ++packet) kept_->add_packet_of(burst, packet);
  kept_->join(kept_bytes_);
  return *kept_;
}

void UdpSender::retry(Nanos now) {
  const int error = send_somehow(*kept_);
  if (error == EAGAIN && now - blocked_since_ < kLongestBlockNs) return;
  if (error != 0) ++failed_sends_;
  blocked_since_ = kNever;
}

void UdpSender::add_waits(std::vector<pollfd>& waits) const {
  if (blocked()) waits.push_back({.fd = (*rails_[kept_->rail()])[kept_->path()].fd(), .events = POLLOUT});
}

// A socket is charged for a packet until the NIC has sent it. The NIC's queue is first in, first out, so we
// ask the last socket that has not been used since.
bool UdpSender::still_holds(std::uint8_t rail, Nanos sent_at) const {
  if (blocked_since_ <= sent_at) return true;
  const std::vector<Nanos>& times = last_sent_at_[rail];
  const auto last = std::ranges::max_element(times, {}, [&](Nanos at) { return at <= sent_at ? at : 0; });
  int bytes = 0;
  return *last != 0 && *last <= sent_at &&
         ioctl((*rails_[rail])[last - times.begin()].fd(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

int UdpSender::send_somehow(const Burst& burst) {
  int error = 0;
  if (burst.packets() == 1) {
    error = burst.bytes() <= kMaxJoinedBytes ? send_small(burst) : send_gathered(burst);
  } else if (!segments_) {
    error = send_each(burst);
  } else if (error = burst.is_shared() && splices() ? send_spliced(burst) : send_gathered(burst);
             error == 0) {
    ++segmented_sends_;
  } else if (error == EIO || error == EINVAL) {
    // Some devices and tunnels cannot segment, and say so only now.
    error = send_each(burst);
    segments_ = error != 0;
  }
  return error;
}

// The system calls are made directly because libc's wrappers are cancellation points, which costs two atomic
// operations each and would let a cancelled thread unwind through the engine.
int UdpSender::send_small(const Burst& burst) {
  std::array<std::byte, kMaxJoinedBytes> joined;
  ByteWriter writer(joined);
  for (const iovec& piece : burst.pieces())
    writer.append({static_cast<std::byte*>(piece.iov_base), piece.iov_len});
  return send_on_path(burst, [&](int socket, sockaddr* address, socklen_t address_bytes) {
    return syscall(SYS_sendto, socket, joined.data(), burst.bytes(), 0, address, address_bytes);
  });
}

[[gnu::noinline]] int UdpSender::send_gathered(const Burst& burst) {
  ByteSpan joined = burst.joined();
  if (has_many_short_pieces(burst)) {
    joined = joined_.bytes().first(burst.bytes());
    burst.copy_to(joined);
  }
  const iovec whole{joined.data(), joined.size()};
  SegmentOption option(static_cast<std::uint16_t>(burst.segment_bytes()));
  return send_on_path(burst, [&](int socket, sockaddr* address, socklen_t address_bytes) {
    msghdr message =
        message_to(address, address_bytes, joined.empty() ? burst.pieces() : std::span(&whole, 1));
    if (burst.packets() > 1) option.attach_to(message);
    return syscall(SYS_sendmsg, socket, &message, 0);
  });
}

[[gnu::noinline]] int UdpSender::send_spliced(const Burst& burst) {
  const auto segment_bytes = static_cast<std::uint16_t>(burst.segment_bytes());
  if (pipe_.fill(burst.joined()) &&
      socket_of(burst).splice_to(burst.destination(), segment_bytes, pipe_) >= 0) {
    splice_attempts_left_ = kMostSpliceRefusals;
    ++spliced_sends_;
    return 0;
  }
  const int cause = errno;
  pipe_.discard();
  if (cause == EAGAIN) return EAGAIN;
  const int error = send_gathered(burst);
  if (error == 0 && !may_pass(cause)) --splice_attempts_left_;
  return error;
}

[[gnu::noinline]] int UdpSender::send_each(const Burst& burst) {
  std::size_t& sent = sent_packets_;
  return send_on_path(burst, [&](int socket, sockaddr* address, socklen_t address_bytes) {
    std::array<mmsghdr, Burst::kMaxPackets> messages;
    for (std::size_t packet = sent; packet < burst.packets(); ++packet) {
      messages[packet] = {.msg_hdr = message_to(address, address_bytes, burst.pieces_of(packet))};
    }
    while (sent < burst.packets()) {
      const long count = syscall(SYS_sendmmsg, socket, &messages[sent], burst.packets() - sent, 0);
      if (count < 0) return count;
      sent += count;
    }
    return 0L;
  });
}

void UdpSender::report(CounterSink& sink) const {
  sink.count("path_sockets", paths());
  sink.count("sends", sends_);
  sink.count("segmented_sends", segmented_sends_);
  sink.count("zero_copy_sends", spliced_sends_);
  sink.count("blocked_sends", blocked_sends_);
  sink.count("failed_sends", failed_sends_);
}

}  // namespace spindrift::io
