#include "provider/poll_set.h"

#include "provider/completion_queue.h"
#include "provider/counter.h"

namespace spindrift::provider {

int PollSet::open(Domain& owner, fi_poll_attr* /*attributes*/, fid_poll** opened) {
  return hand_out(std::make_unique<PollSet>(owner), opened);
}

PollSet::PollSet(Domain& owner) : fid_poll{.fid = make_fid<PollSet>(FI_CLASS_POLL, nullptr)}, domain_(owner) {
  static fi_ops_poll calls = {.size = sizeof(fi_ops_poll),
                              .poll = entry<&PollSet::poll>,
                              .poll_add = entry<&PollSet::add>,
                              .poll_del = entry<&PollSet::remove>};
  ops = &calls;
}

int PollSet::add(struct fid* object, std::uint64_t /*flags*/) {
  const std::lock_guard lock(mutex_);
  if (object->fclass == FI_CLASS_CQ) {
    members_.emplace_back(object, object_of<CompletionQueue>(object));
  } else if (object->fclass == FI_CLASS_CNTR) {
    members_.emplace_back(object, object_of<Counter>(object));
  } else {
    return -FI_EINVAL;
  }
  return 0;
}

int PollSet::remove(struct fid* object, std::uint64_t /*flags*/) {
  const std::lock_guard lock(mutex_);
  return members_.remove_if([&](const Member& member) { return member.object == object; }) > 0 ? 0
                                                                                               : -FI_EINVAL;
}

int PollSet::poll(void** contexts, int count) {
  const std::lock_guard lock(mutex_);
  int found = 0;
  for (const Member& member : members_) {
    if (found >= count) break;
    const bool news = member.object->fclass == FI_CLASS_CQ
                          ? object_of<CompletionQueue>(member.object).poll_for_news()
                          : object_of<Counter>(member.object).poll_for_news();
    if (news) contexts[found++] = member.object->context;
  }
  return found;
}

}  // namespace spindrift::provider
