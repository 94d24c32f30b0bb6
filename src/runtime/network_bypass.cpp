// The network with FI_SPINDRIFT_BACKEND=xdp: rings first, and the UDP sockets for what they do not carry.

#include <fmt/format.h>

#include "io/clock.h"
#include "runtime/log.h"
#include "runtime/network.h"
#include "runtime/poll_policy.h"

namespace spindrift::runtime {

Result<> Network::add_bypass(Sockets& sockets, const Settings& settings,
                             std::vector<io::Interface> interfaces) {
  for (io::Interface& interface : interfaces) interface.locator.port = sockets.receiver->locator().port;
  auto bypass = io::load_bypass_module().and_then([&](const io::BypassModule* module) {
    return module->open({.rails = std::move(interfaces),
                         .mode = settings.xdp_mode,
                         .queues = settings.xdp_queues,
                         .buffer_bytes = settings.socket_buffer_bytes,
                         .ports = settings.ports,
                         .dscp = settings.dscp.value_or(0),
                         .warn = warn,
                         .inform = inform});
  });
  if (!bypass) {
    return fail(fmt::format("FI_SPINDRIFT_BACKEND=xdp: {} (the udp backend needs nothing of this)",
                            bypass.error().message));
  }
  sockets.bypass = std::move(*bypass);
  if (!sockets.bypasses()) return {};
  sockets.max_packet_bytes = static_cast<std::uint16_t>(
      std::min<std::size_t>(sockets.max_packet_bytes, sockets.bypass->traits().max_packet_bytes));
  sockets.paths = settings.paths;
  if (const std::size_t allowed = io::sending_part(settings.ports).size(); allowed > 0)
    sockets.paths = std::min(sockets.paths, allowed);
  return {};
}

void Network::poll_rings() {
  for (int reads = 0; reads < poll_policy::kMaxReadsPerTurn; ++reads) {
    const io::Bypass::Batch batch = bypass_->receive();
    polled_at_ = batch.read_at;
    for (const Datagram& datagram : batch.datagrams) transport_.handle_datagram(datagram, polled_at_);
    if (!batch.datagrams.empty()) heard_at_ = polled_at_;

    Nanos read_up_to = batch.read_up_to;
    if (poll_policy::socket_is_due(polled_at_ - socket_heard_at_, polled_at_ - socket_read_at_,
                                   !batch.datagrams.empty()))
      read_up_to = std::min(read_up_to, read_socket());
    if (transport_.next_deadline() <= read_up_to) transport_.handle_timeouts(read_up_to, polled_at_);
    transmit();
    if (flush_due_at_ <= polled_at_) flush_rings(polled_at_);
    if (read_up_to == batch.read_at) return;
  }
}

Nanos Network::read_socket() {
  const io::UdpReceiver::Batch batch = sockets_.receiver->receive(true);
  take_in(batch);
  socket_read_at_ = polled_at_;
  if (!batch.datagrams.empty()) socket_heard_at_ = polled_at_;
  return batch.read_up_to;
}

void Network::send_frames() {
  for (int packets = 0; packets < poll_policy::kMaxFramesPerTurn && transport_.wants_to_transmit() &&
                        !sockets_.sender.blocked();
       ++packets) {
    sent_at_ = io::now();
    if (!transport_.poll_transmit(sent_at_, burst_)) break;
    if (burst_.wants_errors()) {
      if (burst_.destination().type != Locator::Type::kMac) send_burst(burst_);
    } else if (!bypass_->send(burst_, sent_at_)) {
      send_through_kernel();
    }
  }
  flush_rings(sent_at_);
}

void Network::flush_rings(Nanos now) {
  flush_due_at_ = bypass_->flush() ? kNever : now + poll_policy::kBusyDeviceIntervalNs;
}

// There may be more paths than sockets, and the only MAC address that the kernel can reach is this host's.
void Network::send_through_kernel() {
  if (!detour_) detour_ = std::make_unique<Burst>();
  detour_->reset(kernel_locator(burst_.destination()),
                 static_cast<std::uint8_t>(burst_.path() % sockets_.sender.paths()), burst_.rail());
  for (std::size_t packet = 0; packet < burst_.packets(); ++packet) {
    const std::span<const iovec> pieces = burst_.pieces_of(packet);
    for (const iovec& piece : pieces) {
      const ByteView bytes(static_cast<const std::byte*>(piece.iov_base), piece.iov_len);
      &piece == pieces.data() ? detour_->add_whole_packet(bytes) : detour_->add_piece(bytes);
    }
  }
  send_burst(*detour_);
}

Locator Network::kernel_locator(const Locator& locator) {
  if (locator.type != Locator::Type::kMac) return locator;
  return {.type = Locator::Type::kIpv4, .port = locator.port, .host = {127, 0, 0, 1}};
}

}  // namespace spindrift::runtime
