#pragma once

#include <atomic>
#include <mutex>

namespace spindrift::runtime {

// A mutex that a polling thread cannot monopolise. With a plain one, the poller takes it again long before a
// sleeping waiter has woken.
class FairLock {
 public:
  void lock() {
    if (waiters_.load(std::memory_order_relaxed) != 0 || !mutex_.try_lock()) wait_in_line();
  }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  void wait_in_line() {
    waiters_.fetch_add(1, std::memory_order_relaxed);
    {
      const std::lock_guard first_in_line(turnstile_);
      // Most holders leave within a microsecond, far sooner than a sleeper would wake.
      int tries = 0;
      while (tries < kTriesBeforeSleep && !mutex_.try_lock()) ++tries;
      if (tries == kTriesBeforeSleep) mutex_.lock();
    }
    waiters_.fetch_sub(1, std::memory_order_relaxed);
  }

  static constexpr int kTriesBeforeSleep = 300;

  std::mutex mutex_;
  std::atomic<int> waiters_ = 0;
  std::mutex turnstile_;
};

}  // namespace spindrift::runtime
