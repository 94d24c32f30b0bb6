#include "runtime/network.h"

#include <fmt/format.h>

#include "io/clock.h"
#include "runtime/log.h"

namespace spindrift::runtime {
namespace {

constexpr int kMaxReadsPerPoll = 4;
constexpr int kMaxBurstsPerTurn = 8;  // then look for ACKs again
// A packet that waited this long for us probably has others behind it.
constexpr Nanos kBacklogAgeNs = 5 * kMicrosecond;

transport::Config transport_config(const Network::Sockets& sockets, const Settings& settings,
                                   std::pmr::memory_resource* memory) {
  return {.paths = sockets.sender.paths(),
          .receive_buffer_bytes = sockets.receiver->capacity_bytes(),
          .peer_timeout_ns = settings.peer_timeout_ns,
          .memory = memory};
}

}  // namespace

Result<Network::Sockets> Network::open_sockets(const Settings& settings, const io::Interface& interface,
                                               std::pmr::memory_resource* memory) {
  const std::size_t header_bytes = interface.locator.type == Locator::Type::kIpv4 ? 28 : 48;
  if (interface.mtu < wire::kMinPacketBytes + header_bytes) {
    return fail(fmt::format("interface {} has an MTU of {}, and at least {} is needed", interface.name,
                            interface.mtu, wire::kMinPacketBytes + header_bytes));
  }
  auto receiver = io::UdpReceiver::open(interface, settings.offload, memory);
  if (!receiver) return tl::unexpected(receiver.error());
  auto paths = io::PathSockets::share(interface, settings.paths);
  if (!paths) return tl::unexpected(paths.error());
  if ((*paths)->size() < settings.paths) {
    warn(
        fmt::format("file descriptors are short, so only {} of {} paths are used; raise `ulimit -n`, or set "
                    "FI_SPINDRIFT_PATHS={}",
                    (*paths)->size(), settings.paths, (*paths)->size()));
  }
  return Sockets{std::move(*receiver), io::UdpSender(*paths, settings.offload),
                 static_cast<std::uint16_t>(std::min(interface.mtu - header_bytes, wire::kMaxPacketBytes))};
}

Network::Network(Sockets sockets, const Settings& settings, std::pmr::memory_resource* memory,
                 link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed)
    : sockets_(std::move(sockets)),
      transport_(transport_config(sockets_, settings, memory), directory, sink, seed) {}

void Network::poll() {
  for (int reads = 0; reads < kMaxReadsPerPoll; ++reads) {
    const io::UdpReceiver::Batch batch = sockets_.receiver->receive(backlogged_);
    const Nanos now = polled_at_ = batch.read_at;
    for (const Datagram& datagram : batch.datagrams) transport_.handle_datagram(datagram, now);
    if (!batch.datagrams.empty()) heard_at_ = now;

    // A timer may fire only when everything that came before it has been read: its ACK may be among that.
    const Nanos read_up_to = batch.drained ? now : batch.datagrams.back().arrived_at;
    if (transport_.next_deadline() <= read_up_to) transport_.handle_timeouts(read_up_to, now);
    backlogged_ = now - read_up_to > kBacklogAgeNs;
    transmit();
    if (!backlogged_) return;
  }
}

void Network::send_bursts() {
  for (int bursts = 0; bursts < kMaxBurstsPerTurn && transport_.wants_to_transmit(); ++bursts) {
    // A send can take as long as a round trip, so each burst gets its own reading of the clock.
    sent_at_ = io::now();
    if (!transport_.poll_transmit(sent_at_, burst_)) return;
    const int error = sockets_.sender.send(burst_);
    if (error != 0 && std::exchange(reported_error_, error) != error) {
      warn(fmt::format(
          "cannot send from {} to {}: {}; still trying (FI_SPINDRIFT_IFACE chooses the interface)",
          to_string(sockets_.receiver->locator()), to_string(burst_.destination()),
          io::describe_errno(error)));
    }
  }
}

void Network::report(StatsFile& stats) const {
  stats.begin_section("transport");
  transport_.counters().report(stats);
  stats.begin_section("udp");
  sockets_.sender.report(stats);
  sockets_.receiver->report(stats);
}

}  // namespace spindrift::runtime
