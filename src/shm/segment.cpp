#include "shm/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/signals_blocked.h"
#include "shm/context.h"

namespace spindrift::shm {

Result<PrivateDescriptor> Segment::create_file() {
  const FileSizeSignalDropped dropped;
  PrivateDescriptor file([] { return memfd_create("spindrift", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file.valid() || fchmod(file.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file.get(), kSegmentBytes) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return fail(describe(errno == EFBIG ? "making a memfd under ulimit -f" : "making a memfd", errno));
  }
  return file;
}

Result<Segment> Segment::map(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file, &status) != 0 ||
      status.st_size != kSegmentBytes) {
    return fail("the segment is not a sealed memfd of the right size");
  }
  void* base = mmap(nullptr, kSegmentBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (base == MAP_FAILED) return fail(describe("mmap", errno));
  madvise(base, kSegmentBytes, MADV_DONTFORK);
  madvise(base, kSegmentBytes, MADV_DONTDUMP);  // a core dump would allocate the untouched pages
  return Segment(base);
}

Segment::~Segment() {
  if (mapped()) munmap(base_, kSegmentBytes);
}

}  // namespace spindrift::shm
