#pragma once

#include <array>
#include <cstring>
#include <deque>
#include <vector>

#include "base/random.h"
#include "staging/stage.h"

namespace spindrift::test {

// A device whose memory is the host's, so that a model can look at it. A copy happens only when it has been
// waited for, or asked after a random number of times.
class VirtualDevice final : public staging::Device {
 public:
  VirtualDevice(const staging::StageSizes& shape, std::uint64_t seed)
      : pinned_(shape.pinned_bytes()), marks_(shape.marks()), random_(seed) {}

  ByteSpan pinned() override { return pinned_; }
  bool failed() const override { return false; }

  void copy(Direction direction, std::byte* to, const std::byte* from, std::size_t bytes) override {
    queue_of(direction).waiting.push_back({to, from, bytes});
  }

  void set_mark(Direction direction, Mark mark) override {
    Queue& queue = queue_of(direction);
    marks_[mark] = {&queue, queue.ended + queue.waiting.size()};
  }

  bool passed(Mark mark) override {
    if (random_.chance(0.3)) wait_for(mark);
    return marks_[mark].queue->ended >= marks_[mark].copies;
  }

  void wait_for(Mark mark) override {
    for (Queue& queue = *marks_[mark].queue; queue.ended < marks_[mark].copies; ++queue.ended) {
      const Copy& next = queue.waiting.front();
      std::memcpy(next.to, next.from, next.bytes);
      queue.waiting.pop_front();
    }
  }

 private:
  struct Copy {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
  };
  struct Queue {
    std::deque<Copy> waiting;
    std::size_t ended = 0;
  };
  struct Position {
    Queue* queue = nullptr;
    std::size_t copies = 0;
  };

  Queue& queue_of(Direction direction) { return queues_[static_cast<std::size_t>(direction)]; }

  std::vector<std::byte> pinned_;
  std::array<Queue, 2> queues_;
  std::vector<Position> marks_;
  Random random_;
};

}  // namespace spindrift::test
