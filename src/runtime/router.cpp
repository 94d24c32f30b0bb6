#include "runtime/router.h"

namespace spindrift::runtime {

Router::Router(const link::PeerDirectory& directory, PeerReaper& reaper, FailureNotice notice)
    : directory_(directory), reaper_(reaper), notice_(std::move(notice)) {}

void Router::connect(link::Sink& messages, link::RemoteCarrier& network, link::RemoteCarrier* local) {
  messages_ = &messages;
  network_ = &network;
  local_ = local;
}

Router::Route& Router::route_of(link::PeerId peer) {
  if (peer >= routes_.size()) routes_.resize(peer + 1, Route::kUndecided);
  return routes_[peer];
}

bool Router::is_neighbour(link::PeerId peer) const {
  return local_ != nullptr && directory_.address(peer).host_hash == directory_.address(link::kSelf).host_hash;
}

link::Carrier& Router::carrier_for(link::PeerId peer) {
  if (peer == link::kSelf) return self_;
  const bool local = is_neighbour(peer) && local_->connect(peer);
  if (Route& route = route_of(peer); route == Route::kUndecided) route = Route::kChosen;
  return local ? *local_ : *network_;
}

bool Router::may_be_alive(link::PeerId peer) {
  if (local_ != nullptr && local_->has_met(peer)) return true;
  return route_of(peer) != Route::kFailed && (route_of(peer) != Route::kUndecided || network_->has_met(peer));
}

void Router::watch_for_end(link::PeerId peer) {
  // A post that was turned away has chosen the network, though it sent nothing.
  const bool is_local = local_ != nullptr && local_->has_met(peer);
  if (network_->has_met(peer) || (route_of(peer) == Route::kChosen && !is_local)) network_->watch(peer);
}

void Router::poll_copies(message::Messenger& messenger) {
  while (const std::optional<link::PeerId> peer = messenger.poll_copies()) {
    if (*peer == link::kSelf) {
      self_.poll();  // which returns its loans
      messenger.on_peer_failed(*peer, link::PeerFailure::kAborted);
    } else {
      network_->disown(*peer);
      handle_failure(*peer, link::PeerFailure::kAborted, Source::kNetwork);
    }
  }
}

void Router::forget(link::PeerId peer) {
  // A neighbour may have closed while its first packets were on their way.
  if (route_of(peer) == Route::kFailed && !network_->has_met(peer)) network_->disown(peer);
  network_->abandon(peer);
  network_->forget(peer);
  if (local_ != nullptr) local_->forget(peer);
  route_of(peer) = Route::kUndecided;
}

void Router::handle_failure(link::PeerId peer, link::PeerFailure failure, Source reporter) {
  if (reporter == Source::kNetwork) {
    // Shared memory may hold its last messages, and know that they were all.
    if (is_neighbour(peer) && local_->abandon(peer)) failure = link::PeerFailure::kClosed;
  } else if (failure != link::PeerFailure::kClosed) {
    network_->disown(peer);  // it may be alive, and return by the network
  }
  network_->abandon(peer);  // also returns what those last messages made us lend
  reaper_.note_failure(peer);
  if (std::exchange(route_of(peer), Route::kFailed) == Route::kFailed) return;
  notice_(peer, failure);
  messages_->on_peer_failed(peer, failure);
}

}  // namespace spindrift::runtime
