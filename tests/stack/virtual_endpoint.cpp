#include "stack/virtual_endpoint.h"

#include "wire/record.h"

namespace spindrift::test {

void VirtualEndpoint::open(VirtualFabric::Host& host, const message::Config& config, Observer observer) {
  host_ = &host;
  budget_bytes_ = config.unexpected_bytes;
  observer_ = std::move(observer);
  router_.emplace(host.directory, departures_, [this](link::PeerId peer, link::PeerFailure failure) {
    if (failure == link::PeerFailure::kClosed) {
      departures_.note_closing(peer, fabric_.now() + fabric_.options().transport.peer_timeout_ns);
    }
    observer_.on_failure(incarnation_of(peer), failure);
  });
  messenger_.emplace(config, *router_, regions_, static_cast<message::CompletionSink&>(*this));
  router_->connect(*messenger_, host.transport, nullptr);
}

std::uint64_t VirtualEndpoint::peak_bytes() const {
  struct Peak final : CounterSink {
    void count(std::string_view name, std::uint64_t value) override {
      if (name == "unexpected_peak_bytes") bytes = value;
    }
    void measure(std::string_view /*name*/, double /*value*/) override {}
    void series(std::string_view /*name*/, std::span<const std::uint64_t> /*values*/) override {}
    std::uint64_t bytes = 0;
  } peak;
  messenger_->report(peak);
  return peak.bytes;
}

void VirtualEndpoint::compute_until(Nanos end) { computes_until_ = std::max(computes_until_, end); }

// A small budget has no room for the base credit of all senders, nor for one whole message.
std::uint64_t VirtualEndpoint::excess_bytes() const {
  if (overdrawn_) return 0;
  const std::uint64_t bound_bytes = budget_bytes_ + wire::credit_cost(64 * kKiB) +
                                    host_->transport.counters().peers * wire::kBaseCreditBytes;
  return std::max(peak_bytes(), bound_bytes) - bound_bytes;
}

bool VirtualEndpoint::poll() {
  poll_departures();
  if (computes() || host_->paused_until > fabric_.now() || !messenger_->senders_wait()) return false;
  overdrawn_ = true;
  messenger_->on_application_poll(fabric_.now());
  return true;
}

Nanos VirtualEndpoint::due_at() const {
  const Nanos poll_at = std::max({fabric_.now() + kMillisecond, computes_until_, host_->paused_until});
  return std::min(departures_.deadline(), messenger_->senders_wait() ? poll_at : kNever);
}

link::PeerId VirtualEndpoint::insert(const Address& peer) {
  listed_.insert(peer.incarnation);
  return host_->directory.intern(peer);
}

void VirtualEndpoint::remove(const Address& peer) {
  listed_.erase(peer.incarnation);
  const link::PeerId id = host_->directory.find(peer);
  if (id == link::kAnyPeer) return;
  departures_.note_removal(id);
  poll_departures();
  if (host_->transport.has_met(id)) host_->transport.watch(id);
}

std::uint64_t VirtualEndpoint::incarnation_of(link::PeerId peer) const {
  return peer == link::kAnyPeer ? 0 : host_->directory.address(peer).incarnation;
}

bool VirtualEndpoint::forget(link::PeerId peer) {
  if (!messenger_->forget(peer)) return false;
  observer_.on_forgotten(incarnation_of(peer));
  router_->forget(peer);
  host_->directory.release(peer);
  return true;
}

}  // namespace spindrift::test
