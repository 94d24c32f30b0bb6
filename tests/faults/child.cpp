#include "faults/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <utility>

namespace spindrift::test {

Child::Child(const std::function<void(const Line&)>& body) {
  std::array<int, 2> ends{};
  must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  line_ = Line(ends[0]);
  const Line theirs(ends[1]);
  std::fflush(nullptr);
  pid_ = fork();
  must(pid_);
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(theirs);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "in a child: %s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

void Child::stop() const {
  must(::kill(pid_, SIGSTOP));
  must(waitpid(pid_, nullptr, WUNTRACED));
}

void Child::resume() const { must(::kill(pid_, SIGCONT)); }

void Child::kill() {
  if (pid_ <= 0) return;
  ::kill(pid_, SIGKILL);
  wait_status();
}

int Child::wait_status() {
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

}  // namespace spindrift::test
