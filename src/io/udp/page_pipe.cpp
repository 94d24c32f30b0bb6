#include "io/udp/page_pipe.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace spindrift::io {

// Before Linux 6.5 and its MSG_SPLICE_PAGES, each page is a send of its own. No call tells the two apart.
bool PagePipe::is_supported() {
  utsname system{};
  return uname(&system) == 0 && strverscmp(system.release, "6.5") >= 0;
}

// The pipe is opened only now, since most endpoints never send enough to need one.
bool PagePipe::fill(ByteView bytes) {
  if (!read_end_.valid()) [[unlikely]] {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return false;
    read_end_ = FileDescriptor(ends[0]);
    write_end_ = FileDescriptor(ends[1]);
  }
  bytes_ = bytes.size();
  const iovec pages{const_cast<std::byte*>(bytes.data()), bytes.size()};
  const long taken = syscall(SYS_vmsplice, write_end_.get(), &pages, 1, SPLICE_F_NONBLOCK);
  if (taken >= 0 || errno == EAGAIN) errno = EIO;  // a user with many pipes gets only small ones
  return taken == std::ssize(bytes);
}

long PagePipe::splice_to(int socket) const {
  const long sent = syscall(SYS_splice, read_end_.get(), nullptr, socket, nullptr, bytes_, SPLICE_F_NONBLOCK);
  if (sent < 0 || sent == static_cast<long>(bytes_)) return sent;
  errno = EIO;
  return -1;
}

void PagePipe::discard() {
  read_end_ = {};
  write_end_ = {};
}

}  // namespace spindrift::io
