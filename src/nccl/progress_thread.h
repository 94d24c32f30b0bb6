#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/nanos.h"

namespace spindrift::nccl {

// A thread that serves endpoints while NCCL does not call them. Without it, a rank that computes would answer
// no probe and look dead. It runs only while there is an endpoint.
class ProgressThread {
 public:
  class Task {
   public:
    // Must not wait for a lock. Returns how soon it wants the next call.
    virtual Nanos progress() = 0;
    // The process is exiting. Must not wait for a lock either.
    virtual void stop_threads() = 0;

   protected:
    ~Task() = default;
  };

  ProgressThread();
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread() { stop(); }

  void add(Task& task);
  // Waits for a call that is under way.
  void remove(Task& task);
  // Starts the next round now.
  void wake();
  // Also the threads of its tasks.
  void stop();

 private:
  void run();

  std::mutex tasks_mutex_;
  std::vector<Task*> tasks_;

  std::mutex sleep_mutex_;
  std::condition_variable alarm_;
  bool woken_ = false;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace spindrift::nccl
