#include "base/fork_guard.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <vector>

namespace spindrift {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<bool> open;  // by descriptor
};

Registry& registry();

void close_all_in_child() {
  std::vector<bool>& open = registry().open;
  for (std::size_t number = 0; number < open.size(); ++number) {
    if (open[number]) close(static_cast<int>(number));
  }
  open.clear();
  ForkStamp::process_depth.fetch_add(1, std::memory_order_relaxed);
  registry().mutex.unlock();
}

// Never destroyed, since endpoints may close and threads may fork while the process exits.
Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, close_all_in_child);
    return new Registry;
  }();
  return *instance;
}

}  // namespace

ForkStamp::ForkStamp() : depth_(process_depth.load(std::memory_order_relaxed)) { registry(); }

PrivateDescriptor::PrivateDescriptor(const std::function<int()>& open) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  number_ = open();
  if (number_ < 0) return;
  if (all.open.size() <= static_cast<std::size_t>(number_)) all.open.resize(number_ + 1);
  all.open[number_] = true;
}

PrivateDescriptor::~PrivateDescriptor() {
  if (!valid()) return;
  const int error = errno;
  const std::lock_guard lock(registry().mutex);
  registry().open[number_] = false;
  close(number_);
  errno = error;
}

}  // namespace spindrift
