#include "io/xdp/queue.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <cerrno>

#include "io/xdp/lease.h"

namespace spindrift::io::xdp {
namespace {

PrivateDescriptor open_xdp_socket() {
  return PrivateDescriptor([] { return socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0); });
}

bool bind_to(const PrivateDescriptor& socket, const sockaddr_xdp& address) {
  return bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

// Zero, or an errno.
template <typename Try>
int retry_while(int passing_error, Try attempt) {
  for (const RetryTimer retries;;) {
    const int error = attempt() ? 0 : errno;
    if (error != passing_error || !retries.wait()) return error;
  }
}

tl::unexpected<Error> cannot_set_up() {
  return fail("cannot set up AF_XDP's rings: " + describe_errno(errno));
}

}  // namespace

Result<std::unique_ptr<Queue>> Queue::claim(const Interface& interface, std::uint32_t id,
                                            const Shape& shape) {
  auto queue = std::make_unique<Queue>();
  queue->lease_ = take_lease(interface.index, fmt::format("queue-{}", id));
  if (!queue->lease_.valid()) {
    if (errno == EADDRINUSE) return nullptr;
    return cannot_set_up();
  }
  queue->id_ = id;
  queue->interface_ = interface.index;
  queue->shape_ = shape;
  return queue->open(interface).map([&] { return std::move(queue); });
}

Result<> Queue::open(const Interface& interface) {
  const std::size_t bytes = std::size_t{shape_.buffer_bytes} * (shape_.receive_buffers + shape_.send_buffers);
  socket_ = open_xdp_socket();
  if (!socket_.valid() || !buffers_.map(bytes)) return cannot_set_up();
  // Newer headers name the padding at its end, and newer kernels read it.
  xdp_umem_reg pool;
  std::memset(&pool, 0, sizeof(pool));
  pool.addr = reinterpret_cast<std::uintptr_t>(buffers_.at(0));
  pool.len = bytes;
  pool.chunk_size = shape_.buffer_bytes;
  int error = retry_while(
      ENOBUFS, [&] { return setsockopt(socket_.get(), SOL_XDP, XDP_UMEM_REG, &pool, sizeof(pool)) == 0; });
  if (error != 0) {
    return fail(
        fmt::format("cannot lock {} KiB of memory for queue {} of {}: {}; raise `ulimit -l`, which all of a "
                    "user's ranks share, or grant CAP_IPC_LOCK",
                    bytes / kKiB, id_, interface.name, describe_errno(error)));
  }
  const std::uint32_t send_places = std::max(shape_.send_buffers, 1U);
  if (!fill_.open(socket_.get(), kFillRing, shape_.receive_buffers) ||
      !completions_.open(socket_.get(), kCompletionRing, send_places) ||
      !sends_.open(socket_.get(), kSendRing, send_places)) {
    return cannot_set_up();
  }
  for (std::uint64_t buffer = 0; buffer < bytes; buffer += shape_.buffer_bytes) {
    buffer / shape_.buffer_bytes < shape_.receive_buffers ? fill_.push(buffer)
                                                          : free_buffers_.push_back(buffer);
  }
  fill_.publish();

  // With neither flag, the kernel tries zero-copy first.
  sockaddr_xdp address{.sxdp_family = AF_XDP,
                       .sxdp_flags = XDP_USE_NEED_WAKEUP,
                       .sxdp_ifindex = interface.index,
                       .sxdp_queue_id = id_};
  if (shape_.mode != XdpMode::kAuto)
    address.sxdp_flags |= shape_.mode == XdpMode::kZeroCopy ? XDP_ZEROCOPY : XDP_COPY;
  error = retry_while(EBUSY, [&] { return bind_to(socket_, address); });
  if (error != 0) {
    const char* cure = shape_.mode == XdpMode::kZeroCopy
                           ? "; its driver has no zero-copy mode, so unset FI_SPINDRIFT_XDP_MODE"
                           : "";
    if (error == EBUSY) cure = "; end the other program that has an AF_XDP socket there";
    return fail(
        fmt::format("cannot bind to queue {} of {}: {}{}", id_, interface.name, describe_errno(error), cure));
  }
  xdp_options options{};
  socklen_t options_bytes = sizeof(options);
  getsockopt(socket_.get(), SOL_XDP, XDP_OPTIONS, &options, &options_bytes);
  zero_copy_ = (options.flags & XDP_OPTIONS_ZEROCOPY) != 0;
  // Copy mode charges the socket for every frame on its way out.
  const auto send_bytes = static_cast<int>(2 * shape_.send_buffers * shape_.buffer_bytes);
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUFFORCE, &send_bytes, sizeof(send_bytes));
  return {};
}

bool Queue::send(const FrameAddresses& addresses, std::span<const iovec> pieces) {
  const std::lock_guard lock(mutex_);
  if (free_buffers_.empty()) reclaim_sent();
  if (free_buffers_.empty()) return false;
  const std::uint64_t buffer = free_buffers_.back();
  free_buffers_.pop_back();
  sends_.push({.addr = buffer,
               .len = static_cast<std::uint32_t>(write_frame(addresses, pieces, buffers_.at(buffer)))});
  sends_.publish();
  return true;
}

// In copy mode the call itself sends: at most 32 frames, and none after one that the device drops.
Queue::Rung Queue::ring_doorbell() {
  const std::lock_guard lock(mutex_);
  Rung rung;
  for (std::uint32_t before = sends_.untaken(); before > 0 && (!zero_copy_ || sends_.needs_wakeup());) {
    const bool failed = syscall(SYS_sendto, socket_.get(), nullptr, 0, MSG_DONTWAIT, nullptr, 0) < 0;
    ++rung.system_calls;
    if (zero_copy_) break;  // the driver goes on by itself
    if (std::exchange(before, sends_.untaken()) == sends_.untaken()) {
      rung.busy = failed && errno == EAGAIN;  // one that is down may stay so
      break;
    }
  }
  reclaim_sent();
  return rung;
}

void Queue::reclaim_sent() {
  for (std::uint32_t count = completions_.waiting(); count > 0; --count)
    free_buffers_.push_back(completions_.pop());
  completions_.release();
}

void Queue::give_back(std::span<const std::uint64_t> buffers) {
  const std::lock_guard lock(mutex_);
  for (const std::uint64_t buffer : buffers) fill_.push(buffer);
  fill_.publish();
}

Result<std::unique_ptr<Inbox>> Inbox::open(Queue& queue, const Filter& filter, const Locator& endpoint,
                                           std::size_t max_packet_bytes) {
  Filter::Entry entry{.endpoint = endpoint, .queue = queue.id_};
  {
    const std::lock_guard lock(queue.mutex_);
    if (queue.seats_.all()) return nullptr;
    while (queue.seats_[entry.seat]) ++entry.seat;
    queue.seats_.set(entry.seat);
  }
  auto inbox = std::make_unique<Inbox>(queue, filter, entry);
  inbox->socket_ = open_xdp_socket();
  const sockaddr_xdp address{.sxdp_family = AF_XDP,
                             .sxdp_flags = XDP_SHARED_UMEM,
                             .sxdp_ifindex = queue.interface_,
                             .sxdp_queue_id = queue.id_,
                             .sxdp_shared_umem_fd = static_cast<std::uint32_t>(queue.socket_.get())};
  if (!inbox->socket_.valid() ||
      !inbox->frames_.open(inbox->fd(), kReceiveRing, queue.shape_.receive_buffers) ||
      !bind_to(inbox->socket_, address)) {
    return cannot_set_up();
  }
  inbox->listed_ = true;
  return filter.add(entry, inbox->fd(), max_packet_bytes).map([&] { return std::move(inbox); });
}

Inbox::Inbox(Queue& queue, const Filter& filter, const Filter::Entry& entry)
    : queue_(queue), filter_(filter), entry_(entry) {}

Inbox::~Inbox() {
  if (!queue_.socket_.valid()) return;  // in a forked child
  if (listed_) {
    filter_.remove(entry_);
    while (has_frames()) taken_.push_back(frames_.pop().addr);
    queue_.give_back(taken_);  // other endpoints go on with them
  }
  const std::lock_guard lock(queue_.mutex_);
  queue_.seats_.reset(entry_.seat);
}

void Inbox::recycle() {
  if (!taken_.empty()) {
    queue_.give_back(taken_);
    taken_.clear();
  }
  if (queue_.zero_copy_ && queue_.fill_.needs_wakeup())
    syscall(SYS_recvfrom, fd(), nullptr, 0, MSG_DONTWAIT, nullptr, nullptr);
}

std::size_t Inbox::take(std::span<ByteView> frames) {
  const std::size_t count = std::min<std::size_t>(frames_.waiting(), frames.size());
  if (count == 0) return 0;
  for (ByteView& frame : frames.first(count)) {
    const xdp_desc place = frames_.pop();
    frame = {queue_.buffers_.at(place.addr), place.len};
    __builtin_prefetch(frame.data());
    __builtin_prefetch(frame.data() + 64);
    taken_.push_back(place.addr);  // the kernel rounds it down to the buffer's start
  }
  frames_.release();
  return count;
}

std::uint64_t Inbox::drops() const {
  xdp_statistics statistics{};
  socklen_t bytes = sizeof(statistics);
  getsockopt(fd(), SOL_XDP, XDP_STATISTICS, &statistics, &bytes);
  return statistics.rx_dropped + statistics.rx_ring_full;
}

}  // namespace spindrift::io::xdp
