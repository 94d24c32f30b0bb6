#include "io/udp/udp_receiver.h"

#include <fmt/format.h>
#include <linux/errqueue.h>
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
// A packet that waited this long for us probably has others behind it.
constexpr Nanos kBacklogAgeNs = 5 * kMicrosecond;
constexpr Nanos kBarePauseNs = 5 * kMillisecond;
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

// Each of these is an improvement that we can do without.
void configure_for_receiving(const FileDescriptor& socket, Locator::Type family,
                             const UdpReceiver::Options& options) {
  set_option(socket, SOL_SOCKET, SO_RCVBUF, static_cast<int>(options.buffer_bytes));
  if (options.offload) set_option(socket, SOL_UDP, UDP_GRO, 1);
  if (family == Locator::Type::kIpv4) {
    set_option(socket, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(socket, IPPROTO_IP, IP_RECVERR, 1);
  } else {
    set_option(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    set_option(socket, IPPROTO_IPV6, IPV6_RECVERR, 1);
  }
}

std::size_t granted_bytes(const FileDescriptor& socket) {
  int bytes = 0;
  socklen_t length = sizeof(bytes);
  getsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &bytes, &length);
  return static_cast<std::size_t>(std::max(bytes, 1));
}

}  // namespace

Result<std::unique_ptr<UdpReceiver>> UdpReceiver::open(const Locator& local, const Options& options,
                                                       std::pmr::memory_resource* memory) {
  Result<FileDescriptor> socket = open_within(local, options.ports);
  if (!socket) return tl::unexpected(socket.error());
  configure_for_receiving(*socket, local.type, options);
  set_traffic_class(*socket, local.type, options.dscp);
  SocketAddress bound(local, 0);
  socklen_t length = bound.size();
  if (getsockname(socket->get(), bound.get(), &length) != 0) {
    return fail("cannot read the UDP socket's port: " + describe_errno(errno));
  }
  const Locator locator = *ip_locator(bound.get());
  std::unique_ptr<SpillSockets> spill;
  if (const std::size_t wanted = options.buffer_bytes / granted_bytes(*socket);
      wanted > 2 && options.queue_offset)
    spill = SpillSockets::open(*socket, locator, wanted - 1, *options.queue_offset);
  if (spill) {
    for (const FileDescriptor& further : spill->sockets())
      configure_for_receiving(further, local.type, options);
  }
  return std::make_unique<UdpReceiver>(std::move(*socket), std::move(spill), locator, memory);
}

UdpReceiver::UdpReceiver(FileDescriptor socket, std::unique_ptr<SpillSockets> spill, const Locator& locator,
                         std::pmr::memory_resource* memory)
    : socket_(std::move(socket)),
      spill_(std::move(spill)),
      locator_(locator),
      buffers_(kSlots * kSlotBytes, memory) {
  for (std::size_t index = 0; index < kSlots; ++index) {
    Slot& slot = slots_[index];
    slot.buffer = {&buffers_.bytes()[index * kSlotBytes], kSlotBytes};
    messages_[index].msg_hdr = {.msg_iov = &slot.buffer,
                                .msg_iovlen = 1,
                                .msg_control = slot.control.data(),
                                .msg_controllen = slot.control.size()};
  }
}

// The kernel charges the buffer for its own bookkeeping too, up to as much again as the packet.
std::size_t UdpReceiver::socket_capacity_bytes() const { return granted_bytes(socket_) * 3 / 8; }

void UdpReceiver::add_waits(std::vector<pollfd>& waits) const {
  waits.push_back({.fd = fd(), .events = POLLIN});
  if (spill_) waits.push_back({.fd = spill_->fd(), .events = POLLIN});
}

[[gnu::flatten]] UdpReceiver::Batch UdpReceiver::receive() {
  if (spill_is_next_) [[unlikely]] {
    return receive_spilled(now());
  }
  Batch batch = receive_direct(direct_is_backlogged_);
  direct_is_backlogged_ = batch.backlogged;
  if (!spill_) return batch;
  if (batch.datagrams.empty() && spill_->due(batch.read_at)) return receive_spilled(batch.read_at);
  spill_is_next_ = spill_->overdue(batch.read_at);
  batch.backlogged |= spill_->is_warm(batch.read_at);
  batch.read_up_to = std::min(batch.read_up_to, spill_->read_up_to());
  return batch;
}

// Long datagrams are read one at a time, into a buffer that then stays in the cache.
long UdpReceiver::slots_to_offer() const {
  return static_cast<long>(std::clamp<std::size_t>(kSlotBytes / usual_bytes_, 1, kSlots));
}

UdpReceiver::Batch UdpReceiver::receive_direct(bool expect_many) {
  if (!expect_many && bare_reads_suit_) return receive_bare();
  // Asking for one datagram saves the kernel a look at the empty queue behind it.
  const long slots = expect_many ? slots_to_offer() : 1;
  long count = -1;
  if (slots > 1) {
    count = syscall(SYS_recvmmsg, fd(), messages_.data(), slots, 0, nullptr);
  } else if (const long bytes = syscall(SYS_recvmsg, fd(), &messages_[0].msg_hdr, 0); bytes >= 0) {
    messages_[0].msg_len = static_cast<unsigned>(bytes);
    count = 1;
  }
  const Nanos read_at = now();
  if (count < 0) return note_empty(read_at);
  for (long index = 0; index < count; ++index)
    datagrams_[index] = describe(messages_[index], empty_at_, read_at);
  traffic_is_light_ = count == 1 && datagrams_[0].bytes.size() <= kLightBytes && !datagrams_[0].marked;
  return deliver_direct(count, count < slots, read_at);
}

// While the caller spins on an empty socket, a packet is read as it arrives and needs no timestamp; a light
// exchange can do without ECN. Asking for neither saves a quarter of a microsecond.
UdpReceiver::Batch UdpReceiver::receive_bare() {
  const long bytes = syscall(SYS_recvfrom, fd(), buffers_.bytes().data(), kSlotBytes, 0, nullptr, nullptr);
  const Nanos read_at = now();
  if (bytes < 0) return note_empty(read_at);
  traffic_is_light_ = static_cast<std::size_t>(bytes) <= kLightBytes;
  datagrams_[0] = timed_by_reads(buffers_.bytes().first(bytes), empty_at_, read_at);
  if (!datagrams_[0].timed) bare_reads_from_ = read_at + kBarePauseNs;  // the caller was away after all
  return deliver_direct(1, false, read_at);
}

UdpReceiver::Batch UdpReceiver::deliver_direct(std::size_t count, bool drained, Nanos now) {
  receives_ += count;
  bare_reads_suit_ = false;
  if (drained) empty_at_ = now;
  direct_read_up_to_ = drained ? now : datagrams_[count - 1].arrived_at;
  return {.datagrams = std::span(datagrams_).first(count),
          .read_at = now,
          .read_up_to = direct_read_up_to_,
          .backlogged = now - direct_read_up_to_ > kBacklogAgeNs};
}

// After a read that failed. An ICMP error fails one too, whatever waits behind it.
UdpReceiver::Batch UdpReceiver::note_empty(Nanos now) {
  if (errno != EAGAIN) [[unlikely]] {
    read_errors(fd());
    return {.read_at = now, .read_up_to = direct_read_up_to_, .backlogged = true};
  }
  bare_reads_suit_ = traffic_is_light_ && now - empty_at_ < kSpinGapNs && now >= bare_reads_from_;
  direct_read_up_to_ = empty_at_ = now;
  return {.read_at = now, .read_up_to = now};
}

[[gnu::noinline]] UdpReceiver::Batch UdpReceiver::receive_spilled(Nanos now) {
  spill_is_next_ = false;
  long count = 0;
  const Nanos empty_at = spill_->read_up_to();
  if (const epoll_event* ready = spill_->next(now)) {
    if ((ready->events & EPOLLERR) != 0) read_errors(ready->data.fd);
    const long slots = slots_to_offer();
    count = syscall(SYS_recvmmsg, ready->data.fd, messages_.data(), slots, 0, nullptr);
    const bool drained = count < 0 ? errno == EAGAIN : count < slots;
    count = std::max(count, 0L);
    now = io::now();
    for (long index = 0; index < count; ++index)
      datagrams_[index] = describe(messages_[index], empty_at, now);
    receives_ += count;
    spill_->note_read(drained ? now : count > 0 ? datagrams_[count - 1].arrived_at : empty_at, now);
  }
  return {.datagrams = std::span(datagrams_).first(count),
          .read_at = now,
          .read_up_to = std::min(direct_read_up_to_, spill_->read_up_to()),
          .backlogged = count > 0 || spill_->has_ready() || direct_is_backlogged_};
}

void UdpReceiver::send(const Burst& burst) {
  SocketAddress address(burst.destination(), 0);
  const msghdr message{.msg_name = address.get(),
                       .msg_namelen = address.size(),
                       .msg_iov = const_cast<iovec*>(burst.pieces().data()),
                       .msg_iovlen = burst.pieces().size()};
  if (syscall(SYS_sendmsg, fd(), &message, 0) < 0) read_errors(fd());  // an earlier one's may have failed it
}

void UdpReceiver::read_errors(int socket) {
  for (;;) {
    Quote quote{};
    iovec buffer{quote.data(), quote.size()};
    alignas(cmsghdr) std::array<std::byte, 256> control;
    msghdr message{
        .msg_iov = &buffer, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    if (syscall(SYS_recvmsg, socket, &message, MSG_ERRQUEUE) < 0) return;
    for (cmsghdr* option = CMSG_FIRSTHDR(&message); option != nullptr;
         option = CMSG_NXTHDR(&message, option)) {
      if ((is_option(*option, IPPROTO_IP, IP_RECVERR) || is_option(*option, IPPROTO_IPV6, IPV6_RECVERR)) &&
          value_of<sock_extended_err>(*option).ee_errno == ECONNREFUSED) {
        refusals_.push_back(quote);
      }
    }
  }
}

// One socket that wants timestamps makes the kernel stamp every packet of the host, on every device that it
// crosses. So we ask only once the times of our own reads will no longer do.
Datagram UdpReceiver::timed_by_reads(ByteView bytes, Nanos empty_at, Nanos now) {
  const bool timed = now - empty_at <= 2 * kSpinGapNs;
  if (stamped_from_ == kNever) {
    untimed_score_ = timed ? std::max(untimed_score_ - 1, 0) : untimed_score_ + kUntimedWeight;
    if (untimed_score_ >= kMostUntimed * kUntimedWeight || bytes.size() > kLightBytes) {
      set_option(socket_, SOL_SOCKET, SO_TIMESTAMPNS, 1);
      if (spill_) {
        for (const FileDescriptor& further : spill_->sockets())
          set_option(further, SOL_SOCKET, SO_TIMESTAMPNS, 1);
      }
      stamped_from_ = now;
    }
  }
  return {.bytes = bytes, .arrived_at = timed ? now : empty_at, .timed = timed};
}

[[gnu::noinline]] Datagram UdpReceiver::describe(mmsghdr& received, Nanos empty_at, Nanos now) {
  msghdr& message = received.msg_hdr;
  Datagram datagram = timed_by_reads(
      {static_cast<const std::byte*>(message.msg_iov->iov_base), received.msg_len}, empty_at, now);
  for (cmsghdr* option = CMSG_FIRSTHDR(&message); option != nullptr; option = CMSG_NXTHDR(&message, option)) {
    if (is_option(*option, SOL_SOCKET, SCM_TIMESTAMPNS)) {
      const std::optional<Nanos> arrived_at = to_monotonic(value_of<timespec>(*option), now);
      // A packet that came before the kernel began to stamp them gets the time of its reading.
      const bool may_be_older = empty_at - stamped_from_ < kStampsStartNs;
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
  usual_bytes_ = std::max<std::size_t>(received.msg_len, usual_bytes_ - usual_bytes_ / 8);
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
  std::uint64_t buffer_bytes = 0;
  std::uint64_t drops = 0;
  for (std::size_t index = 0; index < sockets(); ++index) {
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t length = sizeof(memory);
    getsockopt(index == 0 ? fd() : spill_->sockets()[index - 1].get(), SOL_SOCKET, SO_MEMINFO, memory.data(),
               &length);
    buffer_bytes += memory[SK_MEMINFO_RCVBUF];
    drops += memory[SK_MEMINFO_DROPS];
  }
  sink.count("receives", receives_);
  sink.count("joined_receives", joined_receives_);
  sink.count("receive_sockets", sockets());
  sink.count("socket_buffer_bytes", buffer_bytes);
  sink.count("socket_drops", drops);
}

}  // namespace spindrift::io
