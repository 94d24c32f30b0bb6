#pragma once

#include <array>
#include <cstdint>
#include <queue>
#include <vector>

#include "base/nanos.h"
#include "base/pool.h"

namespace spindrift::sim {

class EventHandler {
 public:
  static constexpr int kFetchStages = 3;

  virtual void handle(std::uint64_t argument) = 0;
  // Shortly before, once for each stage: a chance to prefetch, following one more pointer each time. A large
  // fabric fits in no cache, and waiting for many lines at once is what keeps it fast.
  virtual void fetch(std::uint64_t /*argument*/, int /*stage*/) const {}

 protected:
  ~EventHandler() = default;
};

// Calls member functions of its owner.
template <typename Owner, auto kHandle, auto kFetch = nullptr>
class Callback final : public EventHandler {
 public:
  explicit Callback(Owner& owner) : owner_(owner) {}
  void handle(std::uint64_t argument) override { (owner_.*kHandle)(argument); }
  void fetch(std::uint64_t argument, int stage) const override {
    if constexpr (!std::is_null_pointer_v<decltype(kFetch)>) (owner_.*kFetch)(argument, stage);
  }

 private:
  Owner& owner_;
};

// Virtual time. Events of one nanosecond run in the order in which they were scheduled.
//
// Nearly all events are a link's delay away. They go into a wheel with a slot for each nanosecond, at a cost
// that does not grow with the fabric; the others wait in a heap.
class EventQueue {
 public:
  Nanos now() const { return now_; }

  // A time in the past means now.
  void schedule(Nanos at, EventHandler& handler, std::uint64_t argument = 0);

  // Runs all events of the next instant that has any. False when there is none up to `limit`.
  bool advance(Nanos limit);
  bool empty() const { return occupied_words_ == 0 && distant_.empty(); }

 private:
  static constexpr std::size_t kSlots = 4096;

  struct Event {
    EventHandler* handler;
    std::uint64_t argument;
  };

  struct Chunk {
    Chunk* next = nullptr;
    std::size_t count = 0;
    std::array<Event, 31> events;
  };

  struct Slot {
    Chunk* first = nullptr;
    Chunk* last = nullptr;
  };

  struct DistantEvent {
    Nanos at;
    std::uint64_t order;
    Event event;

    bool operator<(const DistantEvent& other) const {
      return at != other.at ? at > other.at : order > other.order;
    }
  };

  Nanos next_in_wheel() const;
  void run_slot(std::size_t index);

  Nanos now_ = 0;
  Pool<Chunk> chunks_;
  std::vector<Slot> slots_{kSlots};
  std::array<std::uint64_t, kSlots / 64> occupied_{};
  std::uint64_t occupied_words_ = 0;
  std::priority_queue<DistantEvent> distant_;
  std::uint64_t distant_order_ = 0;
};

// A deadline that is mostly put off. Its owner wakes early once and sets it again, which is cheaper than
// taking events back.
class Alarm {
 public:
  void wake_by(Nanos at, EventQueue& events, EventHandler& handler, std::uint64_t argument) {
    if (at >= rings_at_) return;
    rings_at_ = std::max(at, events.now());
    events.schedule(rings_at_, handler, argument);
  }

  // False for an event that an earlier one has replaced.
  bool rings(Nanos now) {
    if (now != rings_at_) return false;
    rings_at_ = kNever;
    return true;
  }

 private:
  Nanos rings_at_ = kNever;
};

}  // namespace spindrift::sim
