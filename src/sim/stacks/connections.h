#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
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

  // A job keeps its connections to each peer, as MPI and NCCL do. Any other flow has its own. Where a pair
  // has several, a long message is split among them, and short ones take turns.
  template <typename Visit>
  void add_flow(FlowId id, const Visit& on_added) {
    constexpr std::uint64_t kLeastPartBytes = 128 * kKiB;
    const Flow flow = world_.flows[id];
    const Workload& workload = world_.scenario.workload;
    const std::uint32_t width = world_.scenario.connections_per_pair();
    const std::uint64_t pair = std::uint64_t{flow.from} << 40 | std::uint64_t{flow.to} << 8 | flow.channel;
    Group own{static_cast<std::uint32_t>(all_.size())};
    Group& group =
        workload.in_steps() || workload.is_collective() ? by_pair_.try_emplace(pair, own).first->second : own;
    while (all_.size() < group.first + width)
      all_.emplace_back(world_, static_cast<std::uint32_t>(all_.size()), flow, random_);

    const std::uint64_t parts = std::clamp<std::uint64_t>(flow.bytes / kLeastPartBytes, 1, width);
    world_.flows.split(id, static_cast<std::uint16_t>(parts));
    for (std::uint64_t part = 0; part < parts; ++part) {
      T& connection = all_[group.first + group.turn++ % width];
      connection.stream.append(id, (flow.bytes + part) / parts);
      on_added(connection);
    }
  }

  // False when it is in line already.
  bool line_up(T& connection) {
    if (std::exchange(connection.in_line, true)) return false;
    lines_[connection.from].push_back(connection.id);
    return true;
  }

  bool has_line(Host host) const { return !lines_[host].empty(); }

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
  struct Group {
    std::uint32_t first = 0;
    std::uint32_t turn = 0;
  };

  World world_;
  Random random_;
  std::deque<T> all_;
  std::unordered_map<std::uint64_t, Group> by_pair_;
  std::vector<Ring<std::uint32_t>> lines_;  // by host
};

}  // namespace spindrift::sim
