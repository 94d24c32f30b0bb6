#pragma once

#include <memory>
#include <vector>

#include "base/file_descriptor.h"
#include "base/result.h"
#include "io/interface.h"

namespace spindrift::io {

// The send-only sockets of one local address. Each has its own source port, which switches hash to a path.
class PathSockets {
 public:
  // Endpoints of one process share them. There may be fewer than wanted when descriptors are short.
  static Result<std::shared_ptr<const PathSockets>> share(const Interface& interface, std::size_t wanted);

  std::size_t size() const { return sockets_.size(); }
  int operator[](std::size_t path) const { return sockets_[path].get(); }

 private:
  Result<> open(const Locator& local, unsigned scope, std::size_t wanted);

  std::vector<FileDescriptor> sockets_;
};

}  // namespace spindrift::io
