#pragma once

// Names in the abstract socket namespace serve as locks among ranks. They belong to one network namespace, as
// interfaces do, need no folder, and end with their holders.

#include <string>

#include "base/fork_guard.h"
#include "io/clock.h"

namespace spindrift::io::xdp {

// A non-blocking socket that has the name. Invalid, with errno EADDRINUSE, while another has it.
PrivateDescriptor take_lease(unsigned interface, const std::string& what);

// A socket connected to the holder, if that listens.
PrivateDescriptor call_holder(unsigned interface, const std::string& what);

// The kernel frees a program's place, a queue and its locked memory a moment after their last user has ended.
class RetryTimer {
 public:
  explicit RetryTimer(Nanos limit_ns = kSecond) : ends_at_(now() + limit_ns) {}

  // Sleeps a little. False when the time is up.
  bool wait() const;

 private:
  Nanos ends_at_;
};

}  // namespace spindrift::io::xdp
