#include "provider/wake_signal.h"

#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

#include "io/clock.h"

namespace spindrift::provider {

bool WakeSignal::supports(fi_wait_obj kind) {
  return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD || kind == FI_WAIT_YIELD;
}

Nanos WakeSignal::deadline_ns(int timeout_ms) {
  return timeout_ms < 0 ? kNever : io::now() + timeout_ms * kMillisecond;
}

void WakeSignal::rearm() {
  if (!descriptor_.valid() || descriptor_armed_) return;
  eventfd_t drained = 0;
  eventfd_read(descriptor_.get(), &drained);
  descriptor_armed_ = true;
}

int WakeSignal::control(int command, void* argument) {
  if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -FI_ENOSYS;
  if (argument == nullptr) return -FI_EINVAL;
  if (!has_wait_object()) return -FI_ENODATA;
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = FI_WAIT_FD;
    return 0;
  }
  if (!descriptor_.valid()) {
    descriptor_ = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!descriptor_.valid()) return -errno;
    descriptor_armed_ = true;
  }
  *static_cast<int*>(argument) = descriptor_.get();
  return 0;
}

void WakeSignal::wake() {
  if (std::exchange(descriptor_armed_, false)) eventfd_write(descriptor_.get(), 1);
  if (std::exchange(has_sleepers_, false)) {
    ++generation_;
    syscall(SYS_futex, &generation_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

bool WakeSignal::await_change(std::uint32_t seen, Nanos until_ns) {
  const timespec until = io::to_timespec(until_ns);
  return syscall(SYS_futex, &generation_, FUTEX_WAIT_BITSET_PRIVATE, seen, &until, nullptr,
                 FUTEX_BITSET_MATCH_ANY) == 0 ||
         errno == EAGAIN;
}

}  // namespace spindrift::provider
