#include "runtime/network.h"

#include <fmt/format.h>

#include "io/clock.h"
#include "runtime/log.h"
#include "runtime/poll_policy.h"

namespace spindrift::runtime {
namespace {

transport::Config transport_config(const Network::Sockets& sockets, const Settings& settings,
                                   transport::LocalHost& local_host, std::pmr::memory_resource* memory) {
  transport::Config config{
      .rails = sockets.rails,
      .paths = sockets.paths,
      .local_host = &local_host,
      .receive_buffer_bytes = sockets.receiver->capacity_bytes(),
      .direct_buffer_bytes = sockets.receiver->sockets() > 1 ? sockets.receiver->socket_capacity_bytes() : 0,
      .peer_timeout_ns = settings.peer_timeout_ns,
      .keyring = settings.keyring.get(),
      .memory = memory};
  if (!sockets.bypasses()) return config;
  // A ring takes packets one by one anyway, so each may as well have a path of its own.
  config.max_burst_bytes = 0;
  const io::Bypass::Traits& traits = sockets.bypass->traits();
  if (traits.hears_everything || traits.capacity_bytes < config.receive_buffer_bytes)
    config.receive_buffer_bytes = traits.capacity_bytes;
  return config;
}

}  // namespace

Network::Network(Sockets sockets, const Settings& settings, std::pmr::memory_resource* memory,
                 link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed)
    : sockets_(std::move(sockets)),
      bypass_(sockets_.bypasses() ? sockets_.bypass.get() : nullptr),
      transport_(transport_config(sockets_, settings, *this, memory), directory, sink, seed) {
  set_alerts(directory);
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

bool Network::still_holds(std::uint8_t rail, Nanos sent_at) {
  return bypass_ == nullptr && sockets_.sender.still_holds(rail, sent_at);
}

std::size_t Network::route_packet_bytes(std::uint8_t rail, const Locator& destination) {
  if (destination.type == Locator::Type::kMac) return SIZE_MAX;
  return io::route_mtu(sockets_.locators[rail], destination).value_or(SIZE_MAX) -
         ip_and_udp_bytes(destination);
}

void Network::add_waits(std::vector<pollfd>& waits) const {
  sockets_.receiver->add_waits(waits);
  sockets_.sender.add_waits(waits);
  if (bypass_ != nullptr) bypass_->add_waits(waits);
}

Nanos Network::next_due_at() const {
  if (sockets_.sender.blocked()) return polled_at_ + poll_policy::kBlockedSendIntervalNs;
  return transport_.wants_to_transmit() ? 0 : std::min(transport_.next_deadline(), flush_due_at_);
}

void Network::poll() {
  if (bypass_ != nullptr) return poll_rings();
  Nanos began_at = 0;
  for (int reads = 0; reads < poll_policy::kMaxReadsPerTurn; ++reads) {
    const io::UdpReceiver::Batch batch = sockets_.receiver->receive(backlogged_);
    const Nanos now = batch.read_at;
    if (reads == 0) began_at = now;
    take_in(batch);
    // A timer may fire only when everything that came before it has been read: its ACK may be among that.
    if (transport_.next_deadline() <= batch.read_up_to) transport_.handle_timeouts(batch.read_up_to, now);
    transport_.note_read_up_to(batch.read_up_to);
    backlogged_ = batch.backlogged;
    transmit();
    if (!backlogged_ || std::max(now, sent_at_) - began_at > poll_policy::kLongestTurnNs) return;
  }
}

void Network::take_in(const io::UdpReceiver::Batch& batch) {
  polled_at_ = batch.read_at;
  for (const Datagram& datagram : batch.datagrams) transport_.handle_datagram(datagram, polled_at_);
  if (!batch.datagrams.empty()) heard_at_ = polled_at_;
  if (auto& refusals = sockets_.receiver->refusals(); !refusals.empty()) [[unlikely]] {
    for (const io::UdpReceiver::Quote& quote : refusals) transport_.handle_refusal(quote, polled_at_);
    refusals.clear();
  }
}

void Network::send_bursts() {
  if (sockets_.sender.blocked()) [[unlikely]] {
    sockets_.sender.retry(io::now());
  }
  if (bypass_ != nullptr) return send_frames();
  Nanos began_at = 0;
  for (int bursts = 0; bursts < poll_policy::kMaxBurstsPerTurn && transport_.wants_to_transmit() &&
                       !sockets_.sender.blocked();
       ++bursts) {
    // A send can take as long as a round trip, so each burst gets its own reading of the clock.
    sent_at_ = io::now();
    if (bursts == 0) began_at = sent_at_;
    if (sent_at_ - began_at > poll_policy::kLongestTurnNs || !transport_.poll_transmit(sent_at_, burst_))
      return;
    send_burst(burst_);
  }
}

void Network::send_burst(const Burst& burst) {
  if (burst.wants_errors()) [[unlikely]] {
    sockets_.receiver->send(burst);
  } else if (const int error = sockets_.sender.send(burst, sent_at_); error != 0) {
    report_failed_send(error);
  }
}

// Among several rails, one that leads nowhere is no cause for alarm.
void Network::report_failed_send(int error) {
  if (std::exchange(reported_error_, error) == error) return;
  (sockets_.rails.size() == 1 ? warn : inform)(
      fmt::format("cannot send from {} to {}: {}; still trying (FI_SPINDRIFT_IFACE chooses the interface)",
                  to_string(sockets_.locators[burst_.rail()]), to_string(burst_.destination()),
                  io::describe_errno(error)));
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
