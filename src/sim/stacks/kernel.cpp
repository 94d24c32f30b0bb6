#include "sim/stacks/kernel.h"

#include <algorithm>

#include "base/bytes.h"

namespace spindrift::sim {
namespace {

constexpr std::size_t kMostBytesPerRead = 512 * kKiB;
// The kernel takes packets from the NIC in batches, and a rank can read between them.
constexpr int kPacketsPerPoll = 64;
constexpr Nanos kPollNs = kMicrosecond;

}  // namespace

Kernel::Kernel(const World& world, Protocol& protocol, const Limits& limits)
    : world_(world),
      protocol_(protocol),
      costs_(world.scenario.kernel),
      limits_(limits),
      nics_(world.scenario.shape.hosts),
      cores_(nics_.size() * limits.ranks_per_nic) {}

Packet* Kernel::next_packet(Host host) {
  Nic& nic = nics_[host];
  if (nic.outgoing.empty()) return nullptr;
  Packet* packet = nic.outgoing.pop_front().packet;
  nic.outgoing_bytes -= packet->wire_bytes;
  return packet;
}

// The fabric frees its packet, so one that has to wait is copied.
void Kernel::receive(Packet& packet, Rank rank) {
  Packet& kept = world_.fabric.packets().create(packet.header_bytes);
  kept = packet;
  std::copy_n(packet.headers(), packet.header_bytes, kept.headers());
  if (costs_.coalescing_ns == 0) return enter_socket(kept, rank);
  Nic& nic = nics_[packet.destination];
  if (nic.unannounced.empty())
    world_.events.schedule(world_.events.now() + costs_.coalescing_ns, interrupt_, packet.destination);
  nic.unannounced.push_back({&kept, rank});
}

SendTotals Kernel::with_load(SendTotals totals) const {
  totals.busiest_core_ns = std::ranges::max_element(cores_, {}, &Core::worked_ns)->worked_ns;
  return totals;
}

void Kernel::wake_by(Rank rank, Nanos at) {
  cores_[rank].alarm.wake_by(std::max(at, cores_[rank].busy_until), world_.events, *this, rank);
}

void Kernel::on_interrupt(std::uint64_t host) {
  Ring<Unannounced>& packets = nics_[host].unannounced;
  for (int left = kPacketsPerPoll; left > 0 && !packets.empty(); --left) {
    const Unannounced first = packets.pop_front();
    enter_socket(*first.packet, first.rank);
  }
  if (!packets.empty()) world_.events.schedule(world_.events.now() + kPollNs, interrupt_, host);
}

void Kernel::enter_socket(Packet& packet, Rank rank) {
  Core& core = cores_[rank];
  if (core.socket_bytes + packet.wire_bytes > limits_.socket_bytes)
    return world_.fabric.packets().destroy(packet);
  core.socket_bytes += packet.wire_bytes;
  core.socket.push_back({&packet, world_.events.now()});
  wake(rank);
}

// Reads and sends take turns, until one of them takes time.
void Kernel::handle(std::uint64_t number) {
  const Nanos now = world_.events.now();
  const auto rank = static_cast<Rank>(number);
  Core& core = cores_[rank];
  if (!core.alarm.rings(now)) return;
  while (core.busy_until <= now) {
    end_call(rank);
    protocol_.poll_timers(rank, core.socket.empty() ? now : core.socket.front().since - 1);
    const bool sends = protocol_.wants_to_send(rank) && (core.read_last || core.socket.empty());
    if (!sends && core.socket.empty()) return wake_by(rank, protocol_.next_deadline(rank));
    core.read_last = !sends;
    sends ? begin_send(rank) : begin_read(core);
  }
  wake(rank);
}

void Kernel::begin_send(Rank rank) {
  Core& core = cores_[rank];
  PacketQueue burst;
  protocol_.send_burst(rank, burst);
  std::size_t packets = 0;
  std::size_t bytes = 0;
  for (; !burst.empty(); ++packets) {
    Packet& packet = burst.pop();
    bytes += packet.wire_bytes;
    core.sending.push(packet);
  }
  if (packets > 0) charge(core, packets, bytes);
}

void Kernel::begin_read(Core& core) {
  std::size_t bytes = 0;
  while (core.reading < core.socket.size() && bytes < kMostBytesPerRead)
    bytes += core.socket[core.reading++].packet->wire_bytes;
  core.socket_bytes -= bytes;
  charge(core, core.reading, bytes);
}

void Kernel::charge(Core& core, std::size_t packets, std::size_t bytes) const {
  const Nanos cost_ns = costs_.call_ns + std::llround(real(costs_.packet_ns) * real(packets) +
                                                      costs_.ns_per_byte * real(bytes));
  core.worked_ns += cost_ns;
  core.call_began_at = world_.events.now();
  core.busy_until = core.call_began_at + cost_ns;
}

void Kernel::end_call(Rank rank) {
  Core& core = cores_[rank];
  for (; core.reading > 0; --core.reading) {
    const Waiting waiting = core.socket.pop_front();
    protocol_.deliver(rank, *waiting.packet, waiting.since);
    world_.fabric.packets().destroy(*waiting.packet);
  }
  if (core.sending.empty()) return;
  const Host host = rank / limits_.ranks_per_nic;
  Nic& nic = nics_[host];
  while (!core.sending.empty()) {
    Packet& packet = core.sending.pop();
    if (nic.outgoing_bytes + packet.wire_bytes > limits_.nic_queue_bytes) {
      world_.fabric.packets().destroy(packet);
      continue;
    }
    nic.outgoing_bytes += packet.wire_bytes;
    nic.outgoing.push_back({&packet, core.call_began_at});
  }
  world_.fabric.wake(host);
}

}  // namespace spindrift::sim
