#pragma once

#include <cassert>
#include <cstddef>
#include <vector>

#include "link/peer_directory.h"

namespace spindrift::message {

// Names for objects that a peer refers to: a slot in the low bits and its generation above, so that a late
// record never reaches the slot's next user. T has a member `peer`.
template <typename T, typename Id, int SlotBits>
class IdTable {
 public:
  bool full() const { return free_.empty() && slots_.size() == kSlots; }

  Id add(T& object) {
    assert(!full());
    if (free_.empty()) return slots_.emplace_back(Slot{static_cast<Id>(slots_.size()), &object}).id;
    const Id id = free_.back();
    free_.pop_back();
    slots_[id % kSlots] = {id, &object};
    return id;
  }

  void remove(Id id) {
    slots_[id % kSlots].object = nullptr;
    free_.push_back(id + kSlots);
  }

  // Null unless the id is in use, and for this peer.
  T* find(link::PeerId peer, Id id) const {
    if (id % kSlots >= slots_.size()) return nullptr;
    const Slot& slot = slots_[id % kSlots];
    return slot.id == id && slot.object != nullptr && slot.object->peer == peer ? slot.object : nullptr;
  }

 private:
  static constexpr Id kSlots = Id{1} << SlotBits;

  struct Slot {
    Id id;
    T* object;
  };

  std::vector<Slot> slots_;
  std::vector<Id> free_;  // with their next generation
};

}  // namespace spindrift::message
