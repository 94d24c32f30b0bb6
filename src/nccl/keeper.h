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
class Keeper {
 public:
  class Charge {
   public:
    // Must not wait for a lock. Returns how soon it wants the next call.
    virtual Nanos tend() = 0;
    // The process is exiting. Must not wait for a lock either.
    virtual void stop_threads() = 0;

   protected:
    ~Charge() = default;
  };

  Keeper();
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { stop(); }

  void add(Charge& charge);
  // Waits for a call that is under way.
  void remove(Charge& charge);
  // Starts the next round now.
  void wake();
  // Also the threads of its charges.
  void stop();

 private:
  void run();

  std::mutex charges_mutex_;
  std::vector<Charge*> charges_;

  std::mutex sleep_mutex_;
  std::condition_variable alarm_;
  bool woken_ = false;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace spindrift::nccl
