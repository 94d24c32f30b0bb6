#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace spindrift {

// A thread that starts while this lives inherits the mask, so no signal meant for the application lands on
// it. Faults stay open: the kernel answers a blocked one by killing the process, past the application's
// handler.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// While this lives, a call of this thread that passes the limit on file sizes fails with EFBIG, and its
// SIGXFSZ neither kills the process nor reaches the application.
class FileSizeSignalDropped {
 public:
  FileSizeSignalDropped() {
    sigemptyset(&dropped_);
    sigaddset(&dropped_, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &dropped_, &before_);
    sigset_t pending;
    was_pending_ = sigpending(&pending) == 0 && sigismember(&pending, SIGXFSZ) == 1;
  }
  FileSizeSignalDropped(const FileSizeSignalDropped&) = delete;
  FileSizeSignalDropped& operator=(const FileSizeSignalDropped&) = delete;
  ~FileSizeSignalDropped() {
    const int error = errno;
    const timespec no_wait{};
    if (!was_pending_) sigtimedwait(&dropped_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    errno = error;
  }

 private:
  sigset_t dropped_{};
  sigset_t before_{};
  bool was_pending_ = false;  // the application's own
};

}  // namespace spindrift
