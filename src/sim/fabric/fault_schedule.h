#pragma once

#include <vector>

#include "sim/fabric/fabric.h"

namespace spindrift::sim {

// Breaks and heals links at their times. Faults may overlap.
class FaultSchedule final : EventHandler {
 public:
  FaultSchedule(const std::vector<Fault>& faults, Fabric& fabric, EventQueue& events);

  bool has_more_changes() const { return pending_changes_ > 0; }
  std::optional<Host> stalled_host() const;

 private:
  bool is_active(const Fault& fault) const {
    return fault.at <= events_.now() && events_.now() < fault.until;
  }
  void handle(std::uint64_t index) override;

  const std::vector<Fault>& faults_;
  Fabric& fabric_;
  EventQueue& events_;
  std::size_t pending_changes_ = 0;
};

}  // namespace spindrift::sim
