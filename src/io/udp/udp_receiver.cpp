#include "io/udp/udp_receiver.h"

#include <fmt/format.h>
#include <linux/sock_diag.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>

#include <algorithm>

#include "io/clock.h"
#include "io/udp/socket.h"

namespace spindrift::io {
namespace {

constexpr std::size_t kLightBytes = kKiB;
constexpr Nanos kSpinGapNs = 4 * kMicrosecond;
constexpr int kMostUntimed = 16;
constexpr int kUntimedWeight = 8;  // timed packets that make up for one
constexpr Nanos kStampsStartNs = 10 * kMillisecond;
constexpr Nanos kStampedAtReadNs = 20 * kMicrosecond;

template <typename Value>
Value value_of(const cmsghdr& option) {
  Value value{};
  std::memcpy(&value, CMSG_DATA(&option), sizeof(value));
  return value;
}

bool is_option(const cmsghdr& option, int level, int type) {
  return option.cmsg_level == level && option.cmsg_type == type;
}

Result<FileDescriptor> open_within(Locator local, PortRange ports) {
  if (local.port != 0 || ports.size() == 0) return open_udp_socket(local, 0);
  // Ranks start together, so each begins its search elsewhere.
  for (std::size_t step = 0, start = getpid();; ++step) {
    local.port = static_cast<std::uint16_t>(ports.first + (start + step) % ports.size());
    Result<FileDescriptor> socket = open_udp_socket(local, 0);
    if (socket) return socket;
    if (step + 1 < ports.size()) continue;
    return fail(
        fmt::format("FI_SPINDRIFT_PORTS leaves ports {} to {} for receiving, and none can be used: {}",
                    ports.first, ports.last, socket.error().message));
  }
}

}  // namespace

Result<std::unique_ptr<UdpReceiver>> UdpReceiver::open(const Locator& local, const Options& options,
                                                       std::pmr::memory_resource* memory) {
  Result<FileDescriptor> socket = open_within(local, options.ports);
  if (!socket) return tl::unexpected(socket.error());
  // Each of these is an improvement that we can do without.
  set_option(*socket, SOL_SOCKET, SO_RCVBUF, static_cast<int>(options.buffer_bytes));
  if (options.offload) set_option(*socket, SOL_UDP, UDP_GRO, 1);
  if (local.type == Locator::Type::kIpv4) {
    set_option(*socket, IPPROTO_IP, IP_RECVTOS, 1);
  } else {
    set_option(*socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
  }

  SocketAddress bound(local, 0);
  socklen_t length = bound.size();
  if (getsockname(socket->get(), bound.get(), &length) != 0) {
    return fail("cannot read the UDP socket's port: " + describe_errno(errno));
  }
  return std::make_unique<UdpReceiver>(std::move(*socket), *ip_locator(bound.get()), memory);
}

UdpReceiver::UdpReceiver(FileDescriptor socket, const Locator& locator, std::pmr::memory_resource* memory)
    : socket_(std::move(socket)), locator_(locator), buffers_(kSlots * kSlotBytes, memory) {
  for (std::size_t index = 0; index < kSlots; ++index) {
    Slot& slot = slots_[index];
    slot.buffer = {&buffers_[index * kSlotBytes], kSlotBytes};
    messages_[index].msg_hdr = {.msg_iov = &slot.buffer,
                                .msg_iovlen = 1,
                                .msg_control = slot.control.data(),
                                .msg_controllen = slot.control.size()};
  }
}

// The kernel charges the buffer for its own bookkeeping too, up to as much again as the packet.
std::size_t UdpReceiver::capacity_bytes() const {
  int bytes = 0;
  socklen_t length = sizeof(bytes);
  getsockopt(fd(), SOL_SOCKET, SO_RCVBUF, &bytes, &length);
  return static_cast<std::size_t>(bytes) * 3 / 8;
}

[[gnu::flatten]] UdpReceiver::Batch UdpReceiver::receive(bool expect_many) {
  if (!expect_many && bare_reads_suit_) return receive_bare();
  long count = 0;
  if (expect_many) {
    count = syscall(SYS_recvmmsg, fd(), messages_.data(), kSlots, 0, nullptr);
  } else if (const long bytes = syscall(SYS_recvmsg, fd(), &messages_[0].msg_hdr, 0); bytes >= 0) {
    messages_[0].msg_len = static_cast<unsigned>(bytes);
    count = 1;
  }
  const Nanos read_at = now();
  if (count <= 0) return note_empty(read_at);
  for (long index = 0; index < count; ++index) datagrams_[index] = describe(messages_[index], read_at);
  receives_ += count;
  traffic_is_light_ = count == 1 && datagrams_[0].bytes.size() <= kLightBytes && !datagrams_[0].marked;
  bare_reads_suit_ = false;
  const bool drained = expect_many && count < std::ssize(slots_);
  if (drained) empty_at_ = read_at;
  return {.datagrams = std::span(datagrams_).first(count), .read_at = read_at, .drained = drained};
}

// While the caller spins on an empty socket, a packet is read as it arrives and needs no timestamp; a light
// exchange can do without ECN. Asking for neither saves a quarter of a microsecond.
UdpReceiver::Batch UdpReceiver::receive_bare() {
  const long bytes = syscall(SYS_recvfrom, fd(), buffers_.data(), kSlotBytes, 0, nullptr, nullptr);
  const Nanos read_at = now();
  if (bytes < 0) return note_empty(read_at);
  ++receives_;
  traffic_is_light_ = static_cast<std::size_t>(bytes) <= kLightBytes;
  bare_reads_suit_ = false;
  datagrams_[0] = timed_by_reads(ByteView(buffers_).first(bytes), read_at);
  return {.datagrams = std::span(datagrams_).first(1), .read_at = read_at, .drained = false};
}

// One socket that wants timestamps makes the kernel stamp every packet of the host, on every device that it
// crosses. So we ask only once the times of our own reads will no longer do.
Datagram UdpReceiver::timed_by_reads(ByteView bytes, Nanos now) {
  const bool timed = now - empty_at_ <= 2 * kSpinGapNs;
  if (stamped_from_ == kNever) {
    untimed_score_ = timed ? std::max(untimed_score_ - 1, 0) : untimed_score_ + kUntimedWeight;
    if (untimed_score_ >= kMostUntimed * kUntimedWeight || bytes.size() > kLightBytes) {
      set_option(socket_, SOL_SOCKET, SO_TIMESTAMPNS, 1);
      stamped_from_ = now;
    }
  }
  return {.bytes = bytes, .arrived_at = timed ? now : empty_at_, .timed = timed};
}

UdpReceiver::Batch UdpReceiver::note_empty(Nanos now) {
  bare_reads_suit_ = traffic_is_light_ && now - empty_at_ < kSpinGapNs;
  empty_at_ = now;
  return {.read_at = now};
}

[[gnu::noinline]] Datagram UdpReceiver::describe(mmsghdr& received, Nanos now) {
  msghdr& message = received.msg_hdr;
  Datagram datagram =
      timed_by_reads({static_cast<const std::byte*>(message.msg_iov->iov_base), received.msg_len}, now);
  for (cmsghdr* option = CMSG_FIRSTHDR(&message); option != nullptr; option = CMSG_NXTHDR(&message, option)) {
    if (is_option(*option, SOL_SOCKET, SCM_TIMESTAMPNS)) {
      const std::optional<Nanos> arrived_at = to_monotonic(value_of<timespec>(*option), now);
      // A packet that came before the kernel began to stamp them gets the time of its reading.
      const bool may_be_older = empty_at_ - stamped_from_ < kStampsStartNs;
      if (!arrived_at || (may_be_older && now - *arrived_at < kStampedAtReadNs)) continue;
      datagram.arrived_at = *arrived_at;
      datagram.timed = true;
    } else if (is_option(*option, IPPROTO_IP, IP_TOS)) {
      datagram.marked = IPTOS_ECN(value_of<std::uint8_t>(*option)) == IPTOS_ECN_CE;
    } else if (is_option(*option, IPPROTO_IPV6, IPV6_TCLASS)) {
      datagram.marked = IPTOS_ECN(value_of<int>(*option)) == IPTOS_ECN_CE;
    } else if (is_option(*option, SOL_UDP, UDP_GRO)) {
      ++joined_receives_;
    }
  }
  message.msg_controllen = sizeof(Slot::control);
  return datagram;
}

// The kernel stamps packets with the wall clock, which runs in step with ours except when it is set.
std::optional<Nanos> UdpReceiver::to_monotonic(const timespec& wall_time, Nanos now) {
  if (now >= wall_offset_expires_at_) {
    const Nanos before = io::now();
    const Nanos wall_now = read_clock(CLOCK_REALTIME);
    const Nanos doubt_ns = io::now() - before;
    if (doubt_ns > 10 * kMicrosecond) return std::nullopt;  // we were interrupted
    wall_offset_ns_ = wall_now - before;
    wall_offset_expires_at_ = doubt_ns > kMicrosecond ? 0 : now + 10 * kMillisecond;
  }
  return std::min(now, to_nanos(wall_time) - wall_offset_ns_);
}

void UdpReceiver::report(CounterSink& sink) const {
  std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t length = sizeof(memory);
  getsockopt(fd(), SOL_SOCKET, SO_MEMINFO, memory.data(), &length);
  sink.count("receives", receives_);
  sink.count("joined_receives", joined_receives_);
  sink.count("socket_buffer_bytes", memory[SK_MEMINFO_RCVBUF]);
  sink.count("socket_drops", memory[SK_MEMINFO_DROPS]);
}

}  // namespace spindrift::io
