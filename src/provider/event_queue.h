#pragma once

#include <rdma/fi_eq.h>

#include <cstddef>
#include <mutex>
#include <vector>

#include "base/ring.h"
#include "provider/fabric.h"
#include "provider/wake_signal.h"

namespace spindrift::provider {

// All our control operations are synchronous, so it holds only what the application writes.
class EventQueue : public fid_eq, public Resource {
 public:
  using Handle = fid_eq;

  static int open(Fabric& fabric, fi_eq_attr* attributes, fid_eq** opened, void* context);
  EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context);

  int control(int command, void* argument);
  int try_wait();

 private:
  struct Event {
    std::uint32_t type = 0;
    std::vector<std::byte> bytes;
  };

  ssize_t write(std::uint32_t type, const void* buffer, std::size_t size, std::uint64_t flags);
  ssize_t read(std::uint32_t* type, void* buffer, std::size_t size, std::uint64_t flags);
  ssize_t wait_and_read(std::uint32_t* type, void* buffer, std::size_t size, int timeout_ms,
                        std::uint64_t flags);
  ssize_t take(std::uint32_t* type, void* buffer, std::size_t size, std::uint64_t flags);

  Use<Fabric> fabric_;
  std::mutex mutex_;
  Ring<Event> events_;
  WakeSignal signal_;
};

}  // namespace spindrift::provider
