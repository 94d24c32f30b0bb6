#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <functional>

#include "base/file_descriptor.h"
#include "provider/node.h"

namespace spindrift::test {

// One end of a line between two processes, for plain values.
class Line {
 public:
  explicit Line(int socket = -1) : socket_(socket) {}

  template <typename Value>
  void put(const Value& value) const {
    must(send(socket_.get(), &value, sizeof value, MSG_NOSIGNAL) < 0 ? -errno : 0);
  }

  template <typename Value>
  Value get() const {
    Value value{};
    must(recv(socket_.get(), &value, sizeof value, MSG_WAITALL) == sizeof value ? 0 : -FI_ECONNRESET);
    return value;
  }

 private:
  FileDescriptor socket_;
};

// A forked process, which is killed with its object. Make it before this process has a second thread.
class Child {
 public:
  // Unless it exits by itself, it ends with _exit(): 0 when `body` returns, and 1 when that throws.
  explicit Child(const std::function<void(const Line&)>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  const Line& line() const { return line_; }
  // These return once it has happened.
  void stop() const;
  void resume() const;
  void kill();
  int wait_status();

 private:
  pid_t pid_ = 0;
  Line line_;
};

}  // namespace spindrift::test
