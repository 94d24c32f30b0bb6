#include "io/udp/spill_sockets.h"

#include <linux/filter.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

namespace spindrift::io {
namespace {

// Descriptors are numbered from the lowest that is free, so a high number shows that many are in use.
bool leaves_enough(const FileDescriptor& opened) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(opened.get()) < limit.rlim_cur / 4;
}

// The kernel numbers a port's sockets in the order of their binding. Queue 0 is socket 0, and the other
// queues go round the rest.
bool steer(const FileDescriptor& first, std::size_t further_sockets, std::size_t queue_offset) {
  std::array<sock_filter, 5> code = {{
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, static_cast<std::uint32_t>(queue_offset)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 2, 0),
      BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, static_cast<std::uint32_t>(further_sockets)),
      BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
      BPF_STMT(BPF_RET | BPF_A, 0),
  }};
  const sock_fprog program{code.size(), code.data()};
  return setsockopt(first.get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof(program)) == 0;
}

}  // namespace

// The first socket was bound without SO_REUSEPORT, so the port is ours alone.
std::unique_ptr<SpillSockets> SpillSockets::open(const FileDescriptor& first, const Locator& local,
                                                 std::size_t count, std::size_t queue_offset) {
  auto spill = std::make_unique<SpillSockets>();
  spill->watch_ = FileDescriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!spill->watch_.valid() || !set_option(first, SOL_SOCKET, SO_REUSEPORT, 1)) return nullptr;
  while (spill->sockets_.size() < std::min(count, kMost)) {
    Result<FileDescriptor> socket = open_udp_socket(local, 0, Sharing::kReceiving);
    if (!socket || !leaves_enough(*socket)) break;
    epoll_event event{.events = EPOLLIN, .data = {.fd = socket->get()}};
    if (epoll_ctl(spill->fd(), EPOLL_CTL_ADD, socket->get(), &event) != 0) break;
    spill->sockets_.push_back(std::move(*socket));
  }
  if (!spill->sockets_.empty() && steer(first, spill->sockets_.size(), queue_offset)) return spill;
  spill.reset();
  set_option(first, SOL_SOCKET, SO_REUSEPORT, 0);
  return nullptr;
}

const epoll_event* SpillSockets::next(Nanos now) {
  if (!has_ready()) {
    pass_began_at_ = pass_read_up_to_ = now;
    next_ = 0;
    ready_count_ = static_cast<int>(syscall(SYS_epoll_pwait, fd(), ready_.data(), kMost, 0, nullptr, 0));
    if (ready_count_ == 0) read_up_to_ = now;
  }
  return has_ready() ? &ready_[next_] : nullptr;
}

// A pass reads each socket once. Senders fill them in turn, so emptying one first would let the last
// overflow.
void SpillSockets::note_read(Nanos up_to, Nanos now) {
  heard_at_ = now;
  pass_read_up_to_ = std::min(pass_read_up_to_, up_to);
  if (++next_ == ready_count_) read_up_to_ = std::max(read_up_to_, pass_read_up_to_);
}

}  // namespace spindrift::io
