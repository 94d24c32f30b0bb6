#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "shm/inbound.h"

namespace spindrift::shm {

// Chooses the rings to look at, so that an empty poll costs the same with any number of peers: the few that
// were last active every time, and the others in turn.
class InboundSet {
 public:
  void add(Inbound& inbound) { rings_.push_back(&inbound); }
  void remove(Inbound& inbound) { std::erase(rings_, &inbound); }
  std::span<Inbound* const> all() const { return rings_; }

  // The next poll() looks at every ring.
  void sweep_next() { sweep_ = true; }

  // Calls deliver(Inbound&) for rings that have a record; true when there was one.
  template <typename Deliver>
  bool poll(Deliver&& deliver) {
    bool found = false;
    const std::size_t hot = std::min(rings_.size(), kHotRings);
    for (std::size_t index = 0; index < hot; ++index) {
      if (!rings_[index]->ready()) continue;
      deliver(*rings_[index]);
      found = true;
    }
    const std::size_t cold = rings_.size() - hot;
    std::size_t looks = std::exchange(sweep_, false) ? cold : std::min(cold, kColdRingsPerPoll);
    for (; looks > 0; --looks) {
      if (++cursor_ >= rings_.size()) cursor_ = kHotRings;
      if (!rings_[cursor_]->ready()) continue;
      deliver(*rings_[cursor_]);
      promote(cursor_);
      found = true;
    }
    return found;
  }

 private:
  static constexpr std::size_t kHotRings = 8;
  static constexpr std::size_t kColdRingsPerPoll = 4;

  void promote(std::size_t index) {
    std::swap(rings_[index], rings_[next_demoted_++ % kHotRings]);
    sweep_ = true;  // where one quiet peer speaks, others tend to
  }

  std::vector<Inbound*> rings_;  // the hot ones first
  std::size_t cursor_ = kHotRings;
  std::size_t next_demoted_ = 0;
  bool sweep_ = false;
};

}  // namespace spindrift::shm
