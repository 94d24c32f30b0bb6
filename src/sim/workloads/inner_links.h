#pragma once

#include <algorithm>
#include <vector>

#include "sim/chance.h"
#include "sim/scenario.h"

namespace spindrift::sim {

// The links from each GPU to a switch inside its host. They lose nothing, and carry whole messages in turn.
class InnerLinks {
 public:
  explicit InnerLinks(const Shape& shape)
      : gpus_(shape.gpus), outward_(gpus_.per_host > 1 ? shape.hosts : 0), inward_(outward_.size()) {}

  // When the message will have arrived. GPUs go by the numbers of their NICs.
  Nanos carry(Host from, Host to, std::uint64_t bytes, Nanos now) {
    const double duration_ns = 8 * real(bytes) / gpus_.link_gbps;
    const double leaves_at = occupy(outward_[from], real(now), duration_ns);
    return std::llround(std::ceil(occupy(inward_[to], leaves_at, duration_ns) + duration_ns)) +
           gpus_.link_delay_ns;
  }

  double busiest_ns() const { return busiest_ns_; }

 private:
  struct Direction {
    double free_at = 0;
    double busy_ns = 0;
  };

  // Gives the time at which its turn begins.
  double occupy(Direction& direction, double from, double duration_ns) {
    const double begins_at = std::max(from, direction.free_at);
    direction.free_at = begins_at + duration_ns;
    direction.busy_ns += duration_ns;
    busiest_ns_ = std::max(busiest_ns_, direction.busy_ns);
    return begins_at;
  }

  Gpus gpus_;
  std::vector<Direction> outward_;
  std::vector<Direction> inward_;
  double busiest_ns_ = 0;
};

}  // namespace spindrift::sim
