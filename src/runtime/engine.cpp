#include "runtime/engine.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <system_error>

#include "base/signals_blocked.h"
#include "io/udp/socket.h"
#include "runtime/log.h"

namespace spindrift::runtime {
namespace {

// The progress thread often shares a core with a rank that computes. Since Linux 6.12 a short time slice lets
// it preempt that rank when it wakes, with no privilege and no larger share. Older kernels ignore it.
void ask_for_short_slices() {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  attributes.runtime_ns = 100 * kMicrosecond;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Result<std::unique_ptr<Engine>> Engine::create() {
  FileDescriptor doorbell(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!doorbell.valid()) return fail("cannot create an event descriptor: " + io::describe_errno(errno));
  return std::make_unique<Engine>(std::move(doorbell));
}

Engine::Engine(FileDescriptor doorbell) : doorbell_(std::move(doorbell)), owner_(getpid()) {}

Engine::~Engine() {
  if (!thread_) return;
  if (inherited()) {
    [[maybe_unused]] const std::thread* not_ours = thread_.release();
    return;
  }
  {
    const std::lock_guard lock(lock_);
    stopping_ = true;
    ring();
  }
  thread_->join();
}

bool Engine::inherited() const { return getpid() != owner_; }

void Engine::hand_over() {
  for (EngineTask* task : tasks_) task->hand_over();
}

Result<> Engine::attach(EngineTask& task) {
  if (!task.alarm().valid()) return fail("cannot create a timer: out of file descriptors");
  if (!thread_) {
    try {
      const AllSignalsBlocked blocked;
      thread_ = std::make_unique<std::thread>(&Engine::run_progress_thread, this);
    } catch (const std::system_error& error) {
      return fail(std::string("cannot start the progress thread: ") + error.what());
    }
  }
  tasks_.push_back(&task);
  ring();
  return {};
}

void Engine::detach(EngineTask& task) {
  std::erase(tasks_, &task);
  ring();
}

void Engine::ring() { eventfd_write(doorbell_.get(), 1); }

// The descriptors only end the sleep. What to do is read from the tasks, which may have changed meanwhile.
void Engine::run_progress_thread() try {
  prctl(PR_SET_NAME, "spindrift");
  ask_for_short_slices();
  std::vector<pollfd> waits;
  std::unique_lock lock(lock_);
  while (!stopping_) {
    waits.assign(1, {.fd = doorbell_.get(), .events = POLLIN});
    for (EngineTask* task : tasks_) task->take_turn(waits);
    lock.unlock();
    poll(waits.data(), waits.size(), -1);
    if (eventfd_t rings = 0; waits[0].revents != 0) eventfd_read(doorbell_.get(), &rings);
    lock.lock();
  }
} catch (const std::exception& error) {
  // Going on without progress would hang the job.
  warn(std::string("the progress thread failed: ") + error.what());
  std::abort();
}

}  // namespace spindrift::runtime
