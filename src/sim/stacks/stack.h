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
  std::uint64_t retransmitted_packets = 0;
  std::uint64_t timeouts = 0;
  Nanos busiest_core_ns = 0;  // that it spent in the kernel
};

// One transport, on all hosts.
class Stack : public Nics {
 public:
  virtual ~Stack() = default;

  // It may be called from the flows' listener.
  virtual void start(FlowId id) = 0;
  virtual SendTotals totals() const = 0;
};

// How the scenario's transport wants the switches set up, with what the user chose instead.
SwitchRules rules_for(const Scenario& scenario);
std::unique_ptr<Stack> make_stack(const World& world);

// The range that suits links up to `gbps`, grown for faster ones so that it stands for the same delay.
std::array<MarkingRange, 3> scaled_marking(const Shape& shape, MarkingRange range, double gbps);

SwitchRules srd_rules(const Scenario& scenario);
SwitchRules rdma_rules(const Scenario& scenario);
SwitchRules tcp_rules(const Scenario& scenario);

std::unique_ptr<Stack> make_srd_nic_stack(const World& world);
std::unique_ptr<Stack> make_srd_socket_stack(const World& world);
std::unique_ptr<Stack> make_rdma_stack(const World& world);
std::unique_ptr<Stack> make_tcp_stack(const World& world);

}  // namespace spindrift::sim
