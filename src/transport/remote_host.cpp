#include "transport/remote_host.h"

#include <algorithm>
#include <utility>

namespace spindrift::transport {
namespace {

constexpr std::size_t kLatestSamples = 5;
constexpr Nanos kLocalQueueMemory = 64;  // times its own length

}  // namespace

void HostRail::prepare(Nanos now) {
  if (in_flight_bytes_ == 0 && now >= paced_until_)
    controller_.on_resume(now, now - std::max(std::exchange(used_at_, now), paced_until_), delay_.base_ns());
}

void HostRail::on_sent(Nanos now, std::size_t bytes) {
  controller_.on_sent(in_flight_bytes_);
  used_at_ = now;
  const std::size_t window_bytes = controller_.window_bytes();
  if (window_bytes >= packet_bytes_) return;
  // The latest round trip alone would make all senders of an incast swing together.
  const Nanos rtt_ns = (delay_.median_of_latest_ns(1) + delay_.median_ns()) / 2;
  paced_until_ = now + static_cast<Nanos>(rtt_ns * bytes / window_bytes);
}

void HostRail::end_round_if_over(Nanos now) {
  if (!round_over_ || !controller_.round_is_covered(in_flight_bytes_)) return;
  round_over_ = false;
  leeway_.end_round();
  if (controller_.skip_round(now, delay_.base_ns(), delay_.median_ns())) return;
  const Nanos queue_ns = delay_.queue_of_latest_ns(controller_.round_samples());
  // The packets that met the queue have left it by now, and there may be no others of ours in it to show it.
  if (queue_ns > config_.jitter_ns && still_holds(now - std::max(queue_ns / 4, config_.jitter_ns)))
    local_queue_until_ = std::max(local_queue_until_, now + kLocalQueueMemory * queue_ns);
  controller_.end_round(now,
                        {.base_ns = delay_.base_ns(),
                         .queue_ns = queue_ns,
                         .typical_queue_ns = delay_.median_of_latest_ns(kLatestSamples) - delay_.base_ns(),
                         .queue_is_local = now < local_queue_until_});
}

bool RemoteHost::has_flight() const {
  return std::ranges::any_of(rails, [](const HostRail& rail) { return rail.in_flight_bytes() > 0; });
}

HostTable::Key HostTable::key_of(const Address& peer) {
  Address host{.incarnation = 1, .max_packet_bytes = peer.max_packet_bytes};
  for (std::size_t rail = 0; rail < peer.locators.size(); ++rail) {
    Locator locator = peer.locators[rail];
    locator.port = 0;
    host.locators.add(locator);
  }
  return wire::encode_address(host);
}

RemoteHost& HostTable::acquire(const Address& peer) {
  RemoteHost& host = hosts_[key_of(peer)];
  if (host.peers++ > 0) return host;
  std::vector<Route> routes;
  // The widest route counts, since a narrower one may lead nowhere. If it is used, its size is searched for.
  std::size_t route_bytes = config_.local_host != nullptr ? wire::kMinPacketBytes : SIZE_MAX;
  for (std::size_t remote = 0; remote < std::max<std::size_t>(peer.locators.size(), 1); ++remote) {
    const Route& route = routes.emplace_back(plan_route(config_, own_, peer, remote));
    if (config_.local_host != nullptr && (!route.standby || remote == 0))
      route_bytes =
          std::max(route_bytes, config_.local_host->route_packet_bytes(route.local, route.destination));
  }
  host.packet_bytes = host.ceiling_bytes = static_cast<std::uint16_t>(std::min<std::size_t>(
      {own_.max_packet_bytes, peer.max_packet_bytes, wire::kMaxPacketBytes, route_bytes}));
  host.rails.reserve(routes.size());
  for (const Route& route : routes) host.rails.emplace_back(config_, route.local, host.packet_bytes);
  return host;
}

void HostTable::release(const Address& peer) {
  const auto entry = hosts_.find(key_of(peer));
  if (--entry->second.peers == 0) hosts_.erase(entry);
}

}  // namespace spindrift::transport
