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

constexpr std::size_t kLeastPathsPerRail = 16;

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

std::size_t ip_and_udp_bytes(const Locator& locator) {
  if (locator.type == Locator::Type::kMac) return 8;
  return locator.type == Locator::Type::kIpv4 ? 28 : 48;
}

// Of the widest rail that carries data, since a narrower one may lead nowhere. If it is used, the transport
// finds its size.
Result<std::uint16_t> largest_packet_of(const std::vector<io::Interface>& interfaces) {
  const io::Interface& widest = *std::ranges::max_element(
      interfaces, {}, [](const io::Interface& interface) { return interface.standby ? 0 : interface.mtu; });
  const std::size_t header_bytes = ip_and_udp_bytes(widest.locator);
  if (widest.mtu < wire::kMinPacketBytes + header_bytes) {
    return fail(fmt::format("interface {} has an MTU of {}, and at least {} is needed", widest.name,
                            widest.mtu, wire::kMinPacketBytes + header_bytes));
  }
  return static_cast<std::uint16_t>(std::min(widest.mtu - header_bytes, wire::kMaxPacketBytes));
}

Result<io::UdpSender> open_sender(const Settings& settings, const std::vector<io::Interface>& interfaces) {
  const io::PortRange ports = io::sending_part(settings.ports);
  const std::size_t paths = std::min(settings.paths, kMostUdpPaths);
  std::size_t wanted = std::min(paths, std::max(paths / interfaces.size(), kLeastPathsPerRail));
  if (ports.size() > 0) wanted = std::min(wanted, ports.size());
  const std::size_t count =
      std::clamp<std::size_t>(io::PathSockets::affordable() / interfaces.size(), 1, wanted);

  std::vector<std::shared_ptr<io::PathSockets>> rails;
  for (const io::Interface& interface : interfaces) {
    const bool shares_subnet = std::ranges::count(interfaces, io::subnet_of(interface), io::subnet_of) > 1;
    auto sockets =
        io::PathSockets::share(interface, {.count = count, .ports = ports, .pinned = shares_subnet});
    if (!sockets) return tl::unexpected(sockets.error());
    rails.push_back(*sockets);
  }
  io::UdpSender sender(std::move(rails), settings.offload);
  if (sender.paths() < wanted) {
    warn(
        fmt::format("file descriptors are short, so only {} of {} paths are used; raise `ulimit -n`, or set "
                    "FI_SPINDRIFT_PATHS={}",
                    sender.paths(), wanted, sender.paths()));
  }
  return sender;
}

Result<io::UdpSender> open_loopback_sender(const Locator& loopback, std::size_t rails) {
  return io::PathSockets::share({.locator = loopback}, {.count = 1}).map([&](const auto& sockets) {
    return io::UdpSender(std::vector(rails, sockets), false);
  });
}

}  // namespace

Result<Network::Sockets> Network::open_sockets(const Settings& settings,
                                               const std::vector<io::Interface>& interfaces,
                                               std::pmr::memory_resource* memory) {
  const Result<std::uint16_t> packet_bytes = largest_packet_of(interfaces);
  if (!packet_bytes) return tl::unexpected(packet_bytes.error());
  const bool fabric_only = interfaces.front().locator.type == Locator::Type::kMac;
  // One socket hears every rail, so that a poll stays one system call.
  Locator local = kernel_locator(interfaces.front().locator);
  if (interfaces.size() > 1 && !fabric_only) local.host = {};
  auto receiver = io::UdpReceiver::open(local,
                                        {.ports = io::receiving_part(settings.ports),
                                         .buffer_bytes = settings.socket_buffer_bytes,
                                         .offload = settings.offload},
                                        memory);
  if (!receiver) return tl::unexpected(receiver.error());
  Result<io::UdpSender> sender =
      fabric_only ? open_loopback_sender(local, interfaces.size()) : open_sender(settings, interfaces);
  if (!sender) return tl::unexpected(sender.error());

  Sockets sockets{
      .receiver = std::move(*receiver), .sender = std::move(*sender), .max_packet_bytes = *packet_bytes};
  sockets.paths = sockets.sender.paths();
  for (const io::Interface& interface : interfaces) {
    Locator locator = interface.locator;
    locator.port = sockets.receiver->locator().port;
    sockets.locators.add(locator);
    sockets.rails.push_back({.prefix_bits = interface.prefix_bits, .standby = interface.standby});
  }
  if (!settings.xdp) return sockets;
  return add_bypass(sockets, settings, interfaces).map([&] { return std::move(sockets); });
}

std::string Network::Sockets::describe() const {
  const std::string way = bypasses()
                              ? "AF_XDP in " + bypass->traits().mode + " mode"
                              : fmt::format("segmentation offload {}", sender.segments() ? "on" : "off");
  return fmt::format("packets of {} bytes, {} paths, {}", max_packet_bytes, paths, way);
}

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
  if (bypass_ != nullptr) return send_frames();
  for (int bursts = 0; bursts < kMaxBurstsPerTurn && transport_.wants_to_transmit(); ++bursts) {
    // A send can take as long as a round trip, so each burst gets its own reading of the clock.
    sent_at_ = io::now();
    if (!transport_.poll_transmit(sent_at_, burst_)) return;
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
