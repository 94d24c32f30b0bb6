#pragma once

#include <rdma/fi_eq.h>

#include <list>
#include <mutex>

#include "provider/waitable.h"

namespace spindrift::provider {

// Completion queues and counters that are polled in one call.
class PollSet : public fid_poll, public Resource {
 public:
  using Handle = fid_poll;

  static int open(Domain& owner, fi_poll_attr* attributes, fid_poll** opened);
  explicit PollSet(Domain& owner);

 private:
  struct Member {
    Member(struct fid* handle, Waitable& waitable) : object(handle), use(waitable) {}

    struct fid* object;
    Use<Waitable> use;
  };

  int add(struct fid* object, std::uint64_t flags);
  int remove(struct fid* object, std::uint64_t flags);
  int poll(void** contexts, int count);

  Use<Domain> domain_;
  std::mutex mutex_;
  std::list<Member> members_;
};

}  // namespace spindrift::provider
