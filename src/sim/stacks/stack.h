#pragma once

#include <memory>

#include "sim/fabric/fabric.h"
#include "sim/flows.h"

namespace spindrift::sim {

// What a stack works with.
struct World {
  const Scenario& scenario;
  EventQueue& events;
  Fabric& fabric;
  Flows& flows;
};

struct SendTotals {
  std::uint64_t new_packets = 0;
  std::uint64_t resent_packets = 0;
};

// One transport, on all hosts.
class Stack : public Nics {
 public:
  virtual ~Stack() = default;

  // It may be called from the flows' listener.
  virtual void start(FlowId id) = 0;
  virtual SendTotals totals() const = 0;
};

SwitchRules srd_rules(const Scenario& scenario);
SwitchRules rdma_rules(const Scenario& scenario);
SwitchRules tcp_rules(const Scenario& scenario);

std::unique_ptr<Stack> make_srd_stack(const World& world);
std::unique_ptr<Stack> make_rdma_stack(const World& world);
std::unique_ptr<Stack> make_tcp_stack(const World& world);

}  // namespace spindrift::sim
