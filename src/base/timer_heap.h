#pragma once

#include <cstddef>
#include <vector>

#include "base/nanos.h"

namespace spindrift {

class Timer {
  template <typename>
  friend class TimerHeap;
  static constexpr std::size_t kUnset = SIZE_MAX;

  Nanos due_at_ = kNever;
  std::size_t slot_ = kUnset;
};

// Exact deadlines, earliest first, for objects that derive from Timer.
//
// A deadline only ever moves forward in the queue. Most are put off with every packet, and it is cheaper to
// let the owner wake early once and set the next.
template <typename T>
class TimerHeap {
 public:
  Nanos next_due_at() const { return heap_.empty() ? kNever : heap_.front()->due_at_; }

  void wake_by(Timer& timer, Nanos due_at) {
    if (due_at >= timer.due_at_) return;
    timer.due_at_ = due_at;
    if (timer.slot_ == Timer::kUnset) {
      timer.slot_ = heap_.size();
      heap_.push_back(&timer);
    }
    settle(timer, timer.slot_);
  }

  void cancel(Timer& timer) {
    if (timer.slot_ == Timer::kUnset) return;
    Timer& last = *heap_.back();
    heap_.pop_back();
    if (&last != &timer) settle(last, timer.slot_);
    timer = Timer();
  }

  // Null when nothing is due.
  T* pop_due(Nanos now) {
    if (next_due_at() > now) return nullptr;
    Timer& first = *heap_.front();
    cancel(first);
    return static_cast<T*>(&first);
  }

 private:
  // Finds the timer's place, starting from a slot whose content no longer counts.
  void settle(Timer& timer, std::size_t slot) {
    while (slot > 0 && heap_[(slot - 1) / 2]->due_at_ > timer.due_at_) {
      place(*heap_[(slot - 1) / 2], slot);
      slot = (slot - 1) / 2;
    }
    for (std::size_t child = 2 * slot + 1; child < heap_.size(); child = 2 * slot + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1]->due_at_ < heap_[child]->due_at_) ++child;
      if (heap_[child]->due_at_ >= timer.due_at_) break;
      place(*heap_[child], slot);
      slot = child;
    }
    place(timer, slot);
  }

  void place(Timer& timer, std::size_t slot) {
    heap_[slot] = &timer;
    timer.slot_ = slot;
  }

  std::vector<Timer*> heap_;
};

}  // namespace spindrift
