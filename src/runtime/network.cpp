#include "runtime/network.h"

#include <fmt/format.h>

#include "io/clock.h"
#include "runtime/log.h"
#include "runtime/poll_policy.h"
#include "runtime/ring_io.h"
#include "runtime/socket_io.h"

namespace spindrift::runtime {
namespace {

std::unique_ptr<PacketIo> backend_on(Sockets& sockets) {
  if (sockets.bypasses()) return std::make_unique<RingIo>(sockets);
  return std::make_unique<SocketIo>(sockets);
}

}  // namespace

Network::Network(Sockets sockets, const Settings& settings, std::pmr::memory_resource* memory,
                 link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed)
    : sockets_(std::move(sockets)),
      backend_(backend_on(sockets_)),
      transport_(transport_config(settings, memory), directory, sink, seed) {
  set_alerts(directory);
}

transport::Config Network::transport_config(const Settings& settings, std::pmr::memory_resource* memory) {
  transport::Config config{.rails = sockets_.rails,
                           .paths = sockets_.paths,
                           .local_host = this,
                           .peer_timeout_ns = settings.peer_timeout_ns,
                           .keyring = settings.keyring.get(),
                           .memory = memory};
  backend_->configure(config);
  return config;
}

// Only the first of each kind is a warning, since a fault of the network shows with every peer.
void Network::set_alerts(const link::PeerDirectory& directory) {
  const auto size_reduced = [&directory, told = false](link::PeerId peer, std::size_t packet_bytes) mutable {
    const Locator locator = directory.address(peer).locators[0];
    (std::exchange(told, true) ? inform : warn)(fmt::format(
        "the network drops large packets on the way to {}: using an MTU of {}, less than the interfaces have",
        to_string(locator), packet_bytes + ip_and_udp_bytes(locator)));
  };
  const auto never_answered = [&directory, told = false](link::PeerId peer) mutable {
    (std::exchange(told, true) ? inform : warn)(
        fmt::format("no answer yet from {}; still trying (`spindrift doctor` checks firewalls and routes)",
                    to_string(directory.address(peer).locators[0])));
  };
  transport_.set_alerts({size_reduced, never_answered});
}

std::size_t Network::route_packet_bytes(std::uint8_t rail, const Locator& destination) {
  if (destination.type == Locator::Type::kMac) return SIZE_MAX;
  return io::route_mtu(sockets_.locators[rail], destination).value_or(SIZE_MAX) -
         ip_and_udp_bytes(destination);
}

Nanos Network::next_due_at() const {
  if (!takes_bursts_) return resume_at_;
  return transport_.wants_to_transmit() ? 0 : std::min(transport_.next_deadline(), resume_at_);
}

// Reading comes first. What waits in a socket leaves the cache, and ACKs that wait there hold the window
// shut.
void Network::poll() {
  Nanos began_at = 0;
  std::size_t unanswered = 0;
  for (int reads = 0; reads < poll_policy::kMaxReadsPerTurn; ++reads) {
    const PacketIo::Batch batch = backend_->receive();
    const Nanos now = batch.read_at;
    if (reads == 0) began_at = now;
    take_in(batch);
    // A timer may fire only when everything that came before it has been read: its ACK may be among that.
    if (transport_.next_deadline() <= batch.read_up_to) transport_.handle_timeouts(batch.read_up_to, now);
    transport_.note_read_up_to(batch.read_up_to);
    if (!batch.backlogged || now - began_at > poll_policy::kLongestTurnNs) break;
    unanswered += batch.datagrams.size();
    if (unanswered < poll_policy::kDatagramsBeforeSending) continue;
    unanswered = 0;
    transmit();
    if (sent_at_ - began_at > poll_policy::kLongestTurnNs) return;
  }
  transmit();
}

void Network::take_in(const PacketIo::Batch& batch) {
  polled_at_ = batch.read_at;
  for (const Datagram& datagram : batch.datagrams) transport_.handle_datagram(datagram, polled_at_);
  if (!batch.datagrams.empty()) heard_at_ = polled_at_;
  if (auto& refusals = sockets_.receiver->refusals(); !refusals.empty()) [[unlikely]] {
    for (const io::UdpReceiver::Quote& quote : refusals) transport_.handle_refusal(quote, polled_at_);
    refusals.clear();
  }
}

void Network::send_bursts() {
  if (!takes_bursts_) [[unlikely]] {
    takes_bursts_ = backend_->resume();
  }
  Nanos began_at = kNever;
  for (int left = backend_->bursts_per_turn(); left > 0 && takes_bursts_ && transport_.wants_to_transmit();
       --left) {
    // A send can take as long as a round trip, so each burst gets its own reading of the clock.
    sent_at_ = io::now();
    began_at = std::min(began_at, sent_at_);
    if (sent_at_ - began_at > poll_policy::kLongestTurnNs || !transport_.poll_transmit(sent_at_, burst_))
      break;
    if (burst_.is_shared()) transport_.note_layout_time(io::now() - sent_at_, burst_);
    takes_bursts_ = backend_->send(burst_, sent_at_);
  }
  resume_at_ = backend_->flush(std::max(sent_at_, polled_at_));
}

void Network::report(StatsFile& stats) const {
  stats.begin_section("transport");
  transport_.counters().report(stats);
  stats.begin_section("udp");
  sockets_.sender.report(stats);
  sockets_.receiver->report(stats);
  if (!sockets_.bypass) return;
  stats.begin_section("xdp");
  stats.text("mode", sockets_.bypass->traits().mode);
  sockets_.bypass->report(stats);
}

}  // namespace spindrift::runtime
