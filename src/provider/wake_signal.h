#pragma once

#include <rdma/fi_eq.h>

#include <atomic>
#include <cstdint>

#include "base/file_descriptor.h"
#include "base/nanos.h"

namespace spindrift::provider {

// The wait object of a queue or counter: it wakes threads that sleep in our calls, and makes a descriptor
// readable for those that sleep in their own. Every call needs its owner's lock held.
class WakeSignal {
 public:
  static bool supports(fi_wait_obj kind);
  static Nanos deadline_ns(int timeout_ms);  // a negative timeout is none

  explicit WakeSignal(fi_wait_obj kind) : kind_(kind) {}

  // Sleeping in our calls needs none, and some applications do it without asking for one.
  bool has_wait_object() const { return kind_ != FI_WAIT_NONE; }

  void notify() {
    if (has_sleepers_ || descriptor_armed_) wake();
  }

  // Releases the lock until the next notify(), or a little earlier. False after the deadline or a signal
  // handler.
  template <typename Lock>
  bool sleep(Lock& lock, Nanos until_ns) {
    has_sleepers_ = true;
    const std::uint32_t seen = generation_;
    lock.unlock();
    const bool woken = await_change(seen, until_ns);
    lock.lock();
    return woken;
  }

  // For fi_trywait(): the descriptor is unreadable until the next notify().
  void rearm();

  // FI_GETWAIT and FI_GETWAITOBJ.
  int control(int command, void* argument);

 private:
  void wake();
  bool await_change(std::uint32_t seen, Nanos until_ns);

  fi_wait_obj kind_;
  bool has_sleepers_ = false;
  bool descriptor_armed_ = false;
  std::atomic<std::uint32_t> generation_ = 0;  // a futex
  FileDescriptor descriptor_;                  // made when it is asked for
};

}  // namespace spindrift::provider
