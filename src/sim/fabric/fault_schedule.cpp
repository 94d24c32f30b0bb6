#include "sim/fabric/fault_schedule.h"

#include <algorithm>

namespace spindrift::sim {
namespace {

void worsen(Fabric::LinkHealth& health, const Fault& fault) {
  switch (fault.kind) {
    case Fault::Kind::kDown:
      health.routed = false;
      [[fallthrough]];
    case Fault::Kind::kDead:
      health.loss = 1;
      break;
    case Fault::Kind::kSlow:
      if (fault.gbps > 0) health.gbps = health.gbps > 0 ? std::min(health.gbps, fault.gbps) : fault.gbps;
      health.added_delay_ns = std::max(health.added_delay_ns, fault.delay_ns);
      break;
    case Fault::Kind::kLossy:
      health.loss = 1 - (1 - health.loss) * (1 - fault.loss);
      if (fault.drop_every > 0) health.drop_every = fault.drop_every;
      break;
    case Fault::Kind::kStall:
      health.stalled = true;
      break;
  }
}

}  // namespace

FaultSchedule::FaultSchedule(const std::vector<Fault>& faults, Fabric& fabric, EventQueue& events)
    : faults_(faults), fabric_(fabric), events_(events) {
  for (std::size_t index = 0; index < faults.size(); ++index) {
    for (const Nanos at : {faults[index].at, faults[index].until}) {
      if (at == kNever) continue;
      events.schedule(at, *this, index);
      ++pending_changes_;
    }
  }
}

void FaultSchedule::handle(std::uint64_t index) {
  --pending_changes_;
  for (const Link link : faults_[index].links) {
    Fabric::LinkHealth health;
    for (const Fault& fault : faults_) {
      if (is_active(fault) && std::ranges::binary_search(fault.links, link)) worsen(health, fault);
    }
    fabric_.set_health(link, health);
  }
}

std::optional<Host> FaultSchedule::stalled_host() const {
  for (const Fault& fault : faults_) {
    if (fault.kind == Fault::Kind::kStall && is_active(fault)) return fault.links.front();
  }
  return std::nullopt;
}

}  // namespace spindrift::sim
