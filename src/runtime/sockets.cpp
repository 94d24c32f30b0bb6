#include "runtime/sockets.h"

#include <fmt/format.h>

#include "runtime/identity.h"
#include "runtime/log.h"
#include "wire/packet.h"

namespace spindrift::runtime {
namespace {

constexpr std::size_t kLeastPathsPerRail = 16;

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

Result<io::UdpSender> open_sender(const Settings& settings, const std::vector<io::Interface>& interfaces,
                                  const void* domain) {
  const io::PortRange ports = io::sending_part(settings.ports);
  const std::size_t paths = std::min(settings.paths, kMostUdpPaths);
  std::size_t wanted = std::min(paths, std::max(paths / interfaces.size(), kLeastPathsPerRail));
  if (ports.size() > 0) wanted = std::min(wanted, ports.size());
  const std::size_t count =
      std::clamp<std::size_t>(io::PathSockets::affordable() / interfaces.size(), 1, wanted);

  std::vector<std::shared_ptr<io::PathSockets>> rails;
  for (const io::Interface& interface : interfaces) {
    const bool shares_subnet = std::ranges::count(interfaces, io::subnet_of(interface), io::subnet_of) > 1;
    auto sockets = io::PathSockets::share(interface, {.count = count,
                                                      .ports = ports,
                                                      .pinned = shares_subnet,
                                                      .host_wide = true,
                                                      .dscp = settings.dscp.value_or(0),
                                                      .owner = domain});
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

Result<> add_bypass(Sockets& sockets, const Settings& settings, std::vector<io::Interface> interfaces) {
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

}  // namespace

Locator kernel_locator(const Locator& locator) {
  if (locator.type != Locator::Type::kMac) return locator;
  return {.type = Locator::Type::kIpv4, .port = locator.port, .host = {127, 0, 0, 1}};
}

Result<Sockets> Sockets::open(const Settings& settings, const std::vector<io::Interface>& interfaces,
                              std::pmr::memory_resource* memory, const void* domain) {
  const Result<std::uint16_t> packet_bytes = largest_packet_of(interfaces);
  if (!packet_bytes) return tl::unexpected(packet_bytes.error());
  const bool fabric_only = interfaces.front().locator.type == Locator::Type::kMac;
  // One socket hears every rail, so that a poll stays one system call.
  Locator local = kernel_locator(interfaces.front().locator);
  if (interfaces.size() > 1 && !fabric_only) local.host = {};
  auto receiver = io::UdpReceiver::open(local,
                                        {.ports = io::receiving_part(settings.ports),
                                         .buffer_bytes = settings.socket_buffer_bytes,
                                         .offload = settings.offload,
                                         .dscp = settings.dscp.value_or(0),
                                         .queue_offset = settings.xdp || !settings.spill_sockets
                                                             ? std::nullopt
                                                             : std::optional(offsetof(wire::Header, queue))},
                                        memory);
  if (!receiver) return tl::unexpected(receiver.error());
  Result<io::UdpSender> sender = fabric_only ? open_loopback_sender(local, interfaces.size())
                                             : open_sender(settings, interfaces, domain);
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

Result<Address> Sockets::new_address(const Settings& settings) const {
  return random_word().map([&](std::uint64_t incarnation) {
    return Address{.incarnation = incarnation,
                   .host_hash = host_hash(),
                   .key_fingerprint = settings.key_fingerprint(),
                   .max_packet_bytes = max_packet_bytes,
                   .locators = locators,
                   .wants_checksums = settings.checksums};
  });
}

std::string Sockets::describe() const {
  const std::string way = bypasses()
                              ? "AF_XDP in " + bypass->traits().mode + " mode"
                              : fmt::format("segmentation offload {}", sender.segments() ? "on" : "off");
  return fmt::format("packets of {} bytes, {} paths, {}", max_packet_bytes, paths, way);
}

}  // namespace spindrift::runtime
