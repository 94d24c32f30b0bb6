#pragma once

#include <thread>
#include <vector>

namespace spindrift::runtime {

// Whether any thread of the application sleeps until something completes. One that sleeps in our calls says
// when it wakes. One that sleeps on a descriptor is taken to do so until that fires, or it polls again.
class Sleepers {
 public:
  bool any() const { return inside_ > 0 || !outside_.empty(); }

  void note_sleep_inside(int change) { inside_ += change; }
  void note_sleep_on(const void* waitable) {
    note_poll();
    outside_.push_back({std::this_thread::get_id(), waitable});
  }

  void note_poll() {
    if (outside_.empty()) [[likely]] {
      return;
    }
    std::erase_if(outside_, [](const Sleeper& one) { return one.thread == std::this_thread::get_id(); });
  }
  void note_wake_up(const void* waitable) {
    std::erase_if(outside_, [&](const Sleeper& one) { return one.waitable == waitable; });
  }

 private:
  struct Sleeper {
    std::thread::id thread;
    const void* waitable;
  };

  int inside_ = 0;
  std::vector<Sleeper> outside_;
};

}  // namespace spindrift::runtime
