#include "stack/virtual_endpoint.h"

#include "stack/virtual_device.h"
#include "wire/record.h"

namespace spindrift::test {
namespace {

std::uint64_t counter_of(const auto& layer, std::string_view name) {
  struct Picker final : CounterSink {
    void count(std::string_view name, std::uint64_t value) override {
      if (name == wanted) found = value;
    }
    void measure(std::string_view /*name*/, double /*value*/) override {}
    void series(std::string_view /*name*/, std::span<const std::uint64_t> /*values*/) override {}
    std::string_view wanted;
    std::uint64_t found = 0;
  } picker;
  picker.wanted = name;
  layer.report(picker);
  return picker.found;
}

}  // namespace

void VirtualEndpoint::open(VirtualFabric::Host& host, const message::Config& config, Observer observer) {
  host_ = &host;
  budget_bytes_ = config.unexpected_bytes;
  observer_ = std::move(observer);
  router_.emplace(host.directory, reaper_, [this](link::PeerId peer, link::PeerFailure failure) {
    if (failure == link::PeerFailure::kClosed) {
      reaper_.note_closing(peer, fabric_.now() + fabric_.options().transport.peer_timeout_ns);
    }
    observer_.on_failure(incarnation_of(peer), failure);
  });
  messenger_.emplace(config, *router_, regions_, static_cast<message::CompletionSink&>(*this));
  if (shares_memory_) shm_ = shm::Carrier::open({}, host.directory, router_->local_sink()).value();
  if (shm_) shm_->divert_to(host.transport);
  router_->connect(*messenger_, host.transport, shm_.get());
}

void VirtualEndpoint::add_device(const staging::StageSizes& shape, std::uint64_t seed) {
  stage_ = std::make_unique<staging::Stage>(std::make_unique<VirtualDevice>(shape, seed), shape);
}

std::uint64_t VirtualEndpoint::shm_counter(std::string_view name) const {
  return shm_ ? counter_of(*shm_, name) : 0;
}

bool VirtualEndpoint::poll_shared_memory() {
  if (!shm_ || host_->paused_until > fabric_.now()) return false;
  shm_->service();
  return shm_->poll();
}

void VirtualEndpoint::compute_until(Nanos end) { computes_until_ = std::max(computes_until_, end); }

// A small budget has no room for the base credit of all senders, nor for one whole message.
std::uint64_t VirtualEndpoint::excess_bytes() const {
  if (overdrawn_) return 0;
  const std::uint64_t senders = host_->transport.counters().peers + shm_counter("peers");
  const std::uint64_t bound_bytes =
      budget_bytes_ + wire::credit_cost(64 * kKiB) + senders * wire::kBaseCreditBytes;
  return std::max(counter_of(*messenger_, "unexpected_peak_bytes"), bound_bytes) - bound_bytes;
}

bool VirtualEndpoint::poll() {
  poll_departures();
  if (host_->paused_until > fabric_.now()) return false;
  const bool copies = messenger_->awaits_copies();
  if (copies) router_->poll_copies(*messenger_);
  if (computes() || !messenger_->senders_wait()) return copies;
  overdrawn_ = true;
  messenger_->on_application_poll(fabric_.now());
  return true;
}

Nanos VirtualEndpoint::due_at() const {
  const Nanos poll_at = std::max({fabric_.now() + kMillisecond, computes_until_, host_->paused_until});
  const Nanos copies_at = std::max(fabric_.now() + 10 * kMicrosecond, host_->paused_until);
  return std::min({reaper_.deadline(), messenger_->senders_wait() ? poll_at : kNever,
                   messenger_->awaits_copies() ? copies_at : kNever});
}

link::PeerId VirtualEndpoint::insert(const Address& peer) {
  listed_.insert(peer.incarnation);
  return host_->directory.intern(peer);
}

void VirtualEndpoint::remove(const Address& peer) {
  listed_.erase(peer.incarnation);
  const link::PeerId id = host_->directory.find(peer);
  if (id == link::kAnyPeer) return;
  reaper_.note_removal(id);
  poll_departures();
  router_->watch_for_end(id);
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
