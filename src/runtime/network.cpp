#include "runtime/network.h"

#include <fmt/format.h>

#include "io/clock.h"
#include "runtime/log.h"

namespace spindrift::runtime {
namespace {

constexpr int kMaxReadsPerPoll = 4;
constexpr int kMaxBurstsPerTurn = 8;  // then look for ACKs again
// Where copies are slow, a longer turn would pass for the application's silence and wake the helper.
constexpr Nanos kLongestTurnNs = 120 * kMicrosecond;
// A packet that waited this long for us probably has others behind it.
constexpr Nanos kBacklogAgeNs = 5 * kMicrosecond;

transport::Config transport_config(const Network::Sockets& sockets, const Settings& settings,
                                   std::pmr::memory_resource* memory) {
  transport::Config config{.rails = sockets.rails,
                           .paths = sockets.paths,
                           .receive_buffer_bytes = sockets.receiver->capacity_bytes(),
                           .time_of_day_offset_ns = io::read_clock(CLOCK_REALTIME) - io::now(),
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
      transport_(transport_config(sockets_, settings, memory), directory, sink, seed) {
  transport_.set_size_notice([&directory, told = false](link::PeerId peer, std::size_t packet_bytes) mutable {
    const Locator locator = directory.address(peer).locators[0];
    (std::exchange(told, true) ? inform : warn)(fmt::format(
        "the network drops large packets on the way to {}: using an MTU of {}, less than the interfaces have",
        to_string(locator), packet_bytes + ip_and_udp_bytes(locator)));
  });
}

void Network::add_waits(std::vector<pollfd>& waits) const {
  waits.push_back({.fd = sockets_.receiver->fd(), .events = POLLIN});
  if (bypass_ != nullptr) bypass_->add_waits(waits);
}

void Network::poll() {
  if (bypass_ != nullptr) return poll_rings();
  Nanos began_at = 0;
  for (int reads = 0; reads < kMaxReadsPerPoll; ++reads) {
    const io::UdpReceiver::Batch batch = sockets_.receiver->receive(backlogged_);
    const Nanos now = polled_at_ = batch.read_at;
    if (reads == 0) began_at = now;
    for (const Datagram& datagram : batch.datagrams) transport_.handle_datagram(datagram, now);
    if (!batch.datagrams.empty()) heard_at_ = now;

    // A timer may fire only when everything that came before it has been read: its ACK may be among that.
    const Nanos read_up_to = batch.drained ? now : batch.datagrams.back().arrived_at;
    if (transport_.next_deadline() <= read_up_to) transport_.handle_timeouts(read_up_to, now);
    backlogged_ = now - read_up_to > kBacklogAgeNs;
    transmit();
    if (!backlogged_ || std::max(now, sent_at_) - began_at > kLongestTurnNs) return;
  }
}

void Network::send_bursts() {
  if (bypass_ != nullptr) return send_frames();
  Nanos began_at = 0;
  for (int bursts = 0; bursts < kMaxBurstsPerTurn && transport_.wants_to_transmit(); ++bursts) {
    // A send can take as long as a round trip, so each burst gets its own reading of the clock.
    sent_at_ = io::now();
    if (bursts == 0) began_at = sent_at_;
    if (sent_at_ - began_at > kLongestTurnNs || !transport_.poll_transmit(sent_at_, burst_)) return;
    if (const int error = sockets_.sender.send(burst_); error != 0) report_failed_send(error);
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
