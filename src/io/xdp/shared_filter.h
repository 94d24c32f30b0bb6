#pragma once

#include <memory>
#include <thread>

#include "io/xdp/filter.h"

namespace spindrift::io::xdp {

// An interface takes one XDP program, so the processes of a user share it. The first attaches it and listens
// on a socket. Each newcomer is sent the program's descriptors and that socket, and then answers on it too:
// so any of them may die, and the last takes everything with it.
class SharedFilter {
 public:
  static Result<std::unique_ptr<SharedFilter>> join(const Interface& interface, std::size_t queues,
                                                    const Bypass::Options& options);
  SharedFilter(Filter filter, PrivateDescriptor listener);
  ~SharedFilter();

  const Filter& filter() const { return filter_; }

 private:
  Result<> start();
  void serve() const;
  void hand_over(const PrivateDescriptor& newcomer) const;

  // Closed after the program, so that whoever finds its name free finds the interface free too.
  PrivateDescriptor listener_;
  Filter filter_;
  PrivateDescriptor stop_;
  std::unique_ptr<std::thread> server_;
};

}  // namespace spindrift::io::xdp
