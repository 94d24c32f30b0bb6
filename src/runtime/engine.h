#pragma once

#include <sys/types.h>

#include <memory>
#include <thread>
#include <vector>

#include "base/file_descriptor.h"
#include "base/result.h"
#include "runtime/engine_task.h"
#include "runtime/fair_lock.h"
#include "runtime/sleepers.h"

namespace spindrift::runtime {

// The lock and the progress thread that the endpoints of one domain share. Callers drive their endpoints
// inline; the progress thread sleeps while they do, and takes over when they fall silent.
class Engine {
 public:
  // The thread starts with the first endpoint.
  static Result<std::unique_ptr<Engine>> create();
  explicit Engine(FileDescriptor doorbell);
  ~Engine();

  // Guards every endpoint of this engine, and all that their completion sinks touch.
  void lock() { lock_.lock(); }
  bool try_lock() { return lock_.try_lock(); }
  void unlock() { lock_.unlock(); }

  // With the lock held: the caller is about to sleep, so the progress thread takes over now.
  void hand_over();

  // With the lock held.
  Sleepers& sleepers() { return sleepers_; }

  // With the lock held.
  Result<> attach(EngineTask& task);
  void detach(EngineTask& task);

  // True in a forked child, which has no progress thread, must not speak for its parent, and may find the
  // lock taken.
  bool inherited() const;

 private:
  void run_progress_thread();
  void ring();

  FairLock lock_;
  FileDescriptor doorbell_;
  pid_t owner_;
  std::vector<EngineTask*> tasks_;
  Sleepers sleepers_;
  bool stopping_ = false;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace spindrift::runtime
