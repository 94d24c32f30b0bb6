#include "nccl/progress_thread.h"

#include <pthread.h>

#include <algorithm>

#include "base/signals_blocked.h"

namespace spindrift::nccl {

ProgressThread::ProgressThread() {
  const AllSignalsBlocked blocked;
  thread_ = std::thread(&ProgressThread::run, this);
}

void ProgressThread::add(Task& task) {
  const std::lock_guard lock(tasks_mutex_);
  tasks_.push_back(&task);
  wake();
}

void ProgressThread::remove(Task& task) {
  const std::lock_guard lock(tasks_mutex_);
  std::erase(tasks_, &task);
}

void ProgressThread::wake() {
  const std::lock_guard lock(sleep_mutex_);
  woken_ = true;
  alarm_.notify_one();
}

void ProgressThread::stop() {
  {
    const std::lock_guard lock(sleep_mutex_);
    stopping_ = true;
    alarm_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(tasks_mutex_);
  for (Task* task : tasks_) task->stop_threads();
}

void ProgressThread::run() {
  pthread_setname_np(pthread_self(), "spindrift-nccl");
  for (;;) {
    Nanos pause_ns = kSecond;
    {
      const std::lock_guard lock(tasks_mutex_);
      for (Task* task : tasks_) pause_ns = std::min(pause_ns, task->progress());
    }
    std::unique_lock lock(sleep_mutex_);
    alarm_.wait_for(lock, std::chrono::nanoseconds(pause_ns), [&] { return woken_ || stopping_; });
    if (stopping_) return;
    woken_ = false;
  }
}

}  // namespace spindrift::nccl
