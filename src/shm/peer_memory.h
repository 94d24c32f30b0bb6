#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <span>

#include "link/payload.h"
#include "shm/layout.h"

namespace spindrift::shm {

// Writes the payload's pieces to `iovs`, which holds at least link::kMaxIovs, and returns their number.
std::size_t gather(const link::Payload& payload, std::span<iovec> iovs);

// Another process's memory, read by cross-memory attach.
class PeerMemory {
 public:
  // `pid` is zero for a process outside our pid namespace.
  PeerMemory(pid_t pid, Witness witness) : pid_(pid), witness_(witness) {}

  bool visible() const { return pid_ > 0; }

  // Fills `destination` from `source`, which is as long and names the peer's addresses. Returns zero or an
  // errno: ESRCH when the process is gone, even if another has its pid or it has called exec.
  int read(const link::Payload& source, const link::Payload& destination) const;

  // As read(), for the witness alone.
  int probe() const { return read({}, {}); }

 private:
  pid_t pid_;
  Witness witness_;
};

}  // namespace spindrift::shm
