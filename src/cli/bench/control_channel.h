#pragma once

#include <optional>

#include "base/file_descriptor.h"
#include "cli/bench/plan.h"

namespace spindrift::cli::bench {

// Lines of words over a stream socket. Throws a BenchError when the other end closes, or sends an endless
// line.
class ControlChannel {
 public:
  explicit ControlChannel(FileDescriptor socket) : socket_(std::move(socket)) {}

  struct Closed : BenchError {
    Closed() : BenchError("the connection was closed") {}
  };

  int fd() const { return socket_.get(); }

  // Never waits: the other end answers each line before it gets another.
  void send(const Words& words);
  // Nothing when no whole line has come by then.
  std::optional<Words> receive(Nanos deadline);

 private:
  FileDescriptor socket_;
  std::string received_;
};

// False when the time is up.
bool wait_for(int descriptor, short events, Nanos deadline);

}  // namespace spindrift::cli::bench
