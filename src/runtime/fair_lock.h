#pragma once

#include <atomic>
#include <mutex>

namespace spindrift::runtime {

// A mutex that a polling thread cannot monopolise. With a plain one, the poller takes it again long before a
// sleeping waiter has woken. It is inlined because a message takes it four times.
class FairLock {
 public:
  void lock() {
    if (waiters_.load(std::memory_order_relaxed) != 0 || !try_lock()) [[unlikely]] {
      wait_in_line();
    }
  }

  bool try_lock() {
    int expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }

  void unlock() {
    if (state_.exchange(kFree) == kAwaited) [[unlikely]] {
      state_.notify_one();
    }
  }

 private:
  static constexpr int kFree = 0;
  static constexpr int kHeld = 1;
  static constexpr int kAwaited = 2;
  static constexpr int kTriesBeforeSleep = 300;

  [[gnu::noinline]] void wait_in_line() {
    waiters_.fetch_add(1, std::memory_order_relaxed);
    {
      const std::lock_guard first_in_line(turnstile_);
      // Most holders leave within a microsecond, far sooner than a sleeper would wake.
      int tries = 0;
      while (tries < kTriesBeforeSleep && !try_lock()) ++tries;
      while (tries == kTriesBeforeSleep && state_.exchange(kAwaited) != kFree) state_.wait(kAwaited);
    }
    waiters_.fetch_sub(1, std::memory_order_relaxed);
  }

  std::atomic<int> state_ = kFree;
  std::atomic<int> waiters_ = 0;
  std::mutex turnstile_;
};

}  // namespace spindrift::runtime
