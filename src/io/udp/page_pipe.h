#pragma once

#include "base/bytes.h"
#include "base/file_descriptor.h"

namespace spindrift::io {

// Carries references to our own pages to a socket, which then sends from them. It spares the kernel the
// allocating, clearing and filling of its own.
class PagePipe {
 public:
  // Whether a UDP socket of this kernel takes such references.
  static bool is_supported();

  // False, with errno set, when it could not.
  bool fill(ByteView bytes);
  // Sends all that it holds as one datagram, and returns as send() does.
  long splice_to(int socket) const;
  // After a failure of either.
  void discard();

 private:
  FileDescriptor read_end_;
  FileDescriptor write_end_;
  std::size_t bytes_ = 0;
};

}  // namespace spindrift::io
