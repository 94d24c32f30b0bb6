// SRD over kernel sockets, with the provider's own settings. A host's ranks share its NIC's queue and its
// interrupts. Each has a socket buffer, and a core on which system calls and copies take time.

#include <algorithm>
#include <deque>

#include "base/ring.h"
#include "sim/stacks/srd.h"

namespace spindrift::sim {
namespace {

constexpr std::size_t kMostBytesPerRead = 512 * kKiB;
// The kernel takes packets from the NIC in batches, and a rank can read between them.
constexpr int kPacketsPerPoll = 64;
constexpr Nanos kPollNs = kMicrosecond;

class SrdSocketStack final : public SrdStack, EventHandler {
 public:
  explicit SrdSocketStack(const World& world)
      : SrdStack(world),
        options_(world.scenario.srd),
        nics_(world.scenario.shape.hosts),
        cores_(nics_.size() * ranks_per_host()) {}

  Packet* next_packet(Host host) override {
    Nic& nic = nics_[host];
    if (nic.outgoing.empty()) return nullptr;
    Packet* packet = nic.outgoing.pop_front().packet;
    nic.outgoing_bytes -= packet->wire_bytes;
    if (!nic.outgoing.empty()) world().fabric.wake(host);
    return packet;
  }

  // The fabric frees its packet, so one that has to wait is copied.
  void receive(Packet& packet) override {
    Packet& kept = world().fabric.packets().create(packet.header_bytes);
    kept = packet;
    std::copy_n(packet.headers(), packet.header_bytes, kept.headers());
    if (options_.coalescing_ns == 0) return enter_socket(kept);
    Nic& nic = nics_[packet.destination];
    if (nic.unannounced.empty())
      world().events.schedule(world().events.now() + options_.coalescing_ns, interrupt_, packet.destination);
    nic.unannounced.push(kept);
  }

 private:
  struct Waiting {
    Packet* packet = nullptr;
    Nanos since = 0;
  };

  struct Nic final : transport::LocalHost {
    bool still_holds(std::uint8_t /*rail*/, Nanos sent_at) override {
      return !outgoing.empty() && outgoing.front().since <= sent_at;
    }

    Ring<Waiting> outgoing;
    std::size_t outgoing_bytes = 0;
    PacketQueue unannounced;  // until the next interrupt
  };

  struct Core {
    Ring<Waiting> socket;
    std::size_t socket_bytes = 0;
    Nanos busy_until = 0;
    bool read_last = false;
  };

  transport::Config config_for(Host host) override {
    transport::Config config{.local_host = &nics_[host],
                             .receive_buffer_bytes = options_.socket_bytes * 3 / 4};
    config.paths = options_.paths.value_or(config.paths);
    return config;
  }

  void on_posted(Endpoint& endpoint) override { wake(endpoint, world().events.now()); }

  void on_interrupt(std::uint64_t host) {
    PacketQueue& packets = nics_[host].unannounced;
    for (int left = kPacketsPerPoll; left > 0 && !packets.empty(); --left) enter_socket(packets.pop());
    if (!packets.empty()) world().events.schedule(world().events.now() + kPollNs, interrupt_, host);
  }

  void enter_socket(Packet& packet) {
    Endpoint& endpoint = destination_of(packet);
    Core& core = cores_[endpoint.rank];
    if (core.socket_bytes + packet.wire_bytes > options_.socket_bytes)
      return world().fabric.packets().destroy(packet);
    core.socket_bytes += packet.wire_bytes;
    core.socket.push_back({&packet, world().events.now()});
    wake(endpoint, world().events.now());
  }

  void wake(Endpoint& endpoint, Nanos at) {
    endpoint.alarm.wake_by(std::max(at, cores_[endpoint.rank].busy_until), world().events, *this,
                           endpoint.rank);
  }

  // Reads and sends take turns, until one of them has taken time.
  void handle(std::uint64_t rank) override {
    const Nanos now = world().events.now();
    Endpoint& endpoint = endpoint_of(static_cast<Rank>(rank));
    Core& core = cores_[rank];
    if (!endpoint.alarm.rings(now)) return;
    while (core.busy_until <= now) {
      run_timers(endpoint, core.socket.empty() ? now : core.socket.front().since - 1);
      const bool sends = endpoint.transport.wants_to_transmit() && (core.read_last || core.socket.empty());
      if (!sends && core.socket.empty()) return wake(endpoint, endpoint.transport.next_deadline());
      core.read_last = !sends;
      if (const std::size_t bytes = sends ? send(endpoint) : read(endpoint, core); bytes > 0)
        core.busy_until = now + options_.call_ns + std::llround(options_.ns_per_byte * real(bytes));
    }
    wake(endpoint, now);
  }

  std::size_t read(Endpoint& endpoint, Core& core) {
    std::size_t bytes = 0;
    while (!core.socket.empty() && bytes < kMostBytesPerRead) {
      const Waiting waiting = core.socket.pop_front();
      bytes += waiting.packet->wire_bytes;
      deliver(endpoint, *waiting.packet, waiting.since);
      world().fabric.packets().destroy(*waiting.packet);
    }
    core.socket_bytes -= bytes;
    return bytes;
  }

  std::size_t send(Endpoint& endpoint) {
    const Host host = host_of(endpoint.rank);
    Nic& nic = nics_[host];
    PacketQueue packets;
    const std::size_t bytes = take_burst(endpoint, packets);
    while (!packets.empty()) {
      Packet& packet = packets.pop();
      if (nic.outgoing_bytes + packet.wire_bytes > options_.nic_queue_bytes) {
        world().fabric.packets().destroy(packet);
        continue;
      }
      nic.outgoing_bytes += packet.wire_bytes;
      nic.outgoing.push_back({&packet, world().events.now()});
    }
    if (!nic.outgoing.empty()) world().fabric.wake(host);
    return bytes;
  }

  SrdOptions options_;
  std::deque<Nic> nics_;
  std::vector<Core> cores_;  // by rank
  Callback<SrdSocketStack, &SrdSocketStack::on_interrupt> interrupt_{*this};
};

}  // namespace

std::unique_ptr<Stack> make_srd_socket_stack(const World& world) {
  return std::make_unique<SrdSocketStack>(world);
}

}  // namespace spindrift::sim
