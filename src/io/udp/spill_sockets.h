#pragma once

#include <sys/epoll.h>

#include <array>
#include <memory>
#include <vector>

#include "base/file_descriptor.h"
#include "base/nanos.h"
#include "io/udp/socket.h"

namespace spindrift::io {

// Further sockets on an endpoint's port, for hosts that grant each socket too small a buffer. A byte in each
// packet picks its socket, so bulk data spills into these while short messages keep to the first.
class SpillSockets {
 public:
  static constexpr std::size_t kMost = 15;

  // Null when none can be had. `first` is bound to `local` already. `queue_offset` is where that byte is.
  static std::unique_ptr<SpillSockets> open(const FileDescriptor& first, const Locator& local,
                                            std::size_t count, std::size_t queue_offset);

  const std::vector<FileDescriptor>& sockets() const { return sockets_; }
  // Readable while any of them is.
  int fd() const { return watch_.get(); }

  bool is_warm(Nanos now) const { return now - heard_at_ < kWarmNs; }
  // A look costs a system call, so sockets that have been quiet get few.
  bool due(Nanos now) const { return has_ready() || is_warm(now) || now - pass_began_at_ >= kColdIntervalNs; }
  bool overdue(Nanos now) const { return is_warm(now) || now - pass_began_at_ >= 8 * kColdIntervalNs; }
  bool has_ready() const { return next_ < ready_count_; }
  // All that arrived before then has been read.
  Nanos read_up_to() const { return read_up_to_; }

  // The socket to read next, in the order in which they began to fill; null when all are empty.
  const epoll_event* next(Nanos now);
  // All that had reached that socket by `up_to` has been read.
  void note_read(Nanos up_to, Nanos now);

 private:
  static constexpr Nanos kWarmNs = 2 * kMillisecond;
  static constexpr Nanos kColdIntervalNs = 10 * kMicrosecond;

  std::vector<FileDescriptor> sockets_;
  FileDescriptor watch_;
  std::array<epoll_event, kMost> ready_{};
  int ready_count_ = 0;
  int next_ = 0;
  Nanos pass_read_up_to_ = 0;
  Nanos pass_began_at_ = 0;
  Nanos read_up_to_ = 0;
  Nanos heard_at_ = -kWarmNs;
};

}  // namespace spindrift::io
