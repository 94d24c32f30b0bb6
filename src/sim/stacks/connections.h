#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "base/ring.h"
#include "sim/stacks/stack.h"
#include "sim/stacks/stream.h"

namespace spindrift::sim {

// What a queue pair and a TCP connection have in common: one ordered stream, on one path each way.
struct Connection {
  Connection(const World& world, std::uint32_t number, const Flow& flow, Random& random)
      : id(number),
        from(flow.from),
        to(flow.to),
        entropy(static_cast<std::uint32_t>(random.next())),
        stream(world.flows, world.scenario.payload_bytes) {}

  std::uint32_t id;
  Host from;
  Host to;
  std::uint32_t entropy;
  bool in_line = false;
  Alarm alarm;
  Stream stream;
};

// Each NIC serves its connections in turn.
template <typename T>
class Connections {
 public:
  explicit Connections(const World& world)
      : world_(world),
        random_(random_for(Purpose::kStack, world.scenario.seed)),
        lines_(world.scenario.shape.hosts) {}

  T& operator[](std::uint64_t id) { return all_[id]; }

  // A job keeps one connection to each peer, as MPI does. Any other flow has its own.
  T& add_flow(FlowId id) {
    const Flow& flow = world_.flows[id];
    auto number = static_cast<std::uint32_t>(all_.size());
    if (world_.scenario.workload.in_steps())
      number = by_pair_.try_emplace(std::uint64_t{flow.from} << 32 | flow.to, number).first->second;
    if (number == all_.size()) all_.emplace_back(world_, number, flow, random_);
    all_[number].stream.append(id);
    return all_[number];
  }

  void line_up(T& connection) {
    if (std::exchange(connection.in_line, true)) return;
    lines_[connection.from].push_back(connection.id);
    world_.fabric.wake(connection.from);
  }

  T* next_in_line(Host host) {
    if (lines_[host].empty()) return nullptr;
    T& connection = all_[lines_[host].pop_front()];
    connection.in_line = false;
    return &connection;
  }

  Packet& new_packet(const T& connection, bool forward, std::size_t header_bytes, std::uint32_t wire_bytes) {
    Packet& packet = world_.fabric.packets().create(header_bytes);
    packet.destination = forward ? connection.to : connection.from;
    packet.entropy = connection.entropy;
    packet.wire_bytes = static_cast<std::uint16_t>(wire_bytes);
    return packet;
  }

 private:
  World world_;
  Random random_;
  std::deque<T> all_;
  std::unordered_map<std::uint64_t, std::uint32_t> by_pair_;
  std::vector<Ring<std::uint32_t>> lines_;  // by host
};

}  // namespace spindrift::sim
