#include "stack/virtual_endpoint.h"

namespace spindrift::test {

void VirtualEndpoint::open(VirtualFabric::Host& host, const message::Config& config, Observer observer) {
  host_ = &host;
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
