#pragma once

#include <functional>
#include <vector>

#include "link/self_carrier.h"
#include "message/messenger.h"
#include "runtime/peer_reaper.h"

namespace spindrift::runtime {

// Stands between the message layer and its carriers: picks one for each peer, and turns their separate
// verdicts on a peer into one.
//
// A peer may reach us by one carrier while we reach it by the other, as when either side was short of
// descriptors for shared memory. So a failure that either reports ends both.
class Router final : public link::Router {
 public:
  using FailureNotice = std::function<void(link::PeerId, link::PeerFailure)>;

  Router(const link::PeerDirectory& directory, PeerReaper& reaper, FailureNotice notice);

  // For the carriers, which are made after the router and then named to it. `local` may be null.
  link::Sink& network_sink() { return from_network_; }
  link::Sink& local_sink() { return from_local_; }
  void connect(link::Sink& messages, link::RemoteCarrier& network, link::RemoteCarrier* local);

  link::Carrier& carrier_for(link::PeerId peer) override;

  // True once it has been in contact, until it fails.
  bool may_be_alive(link::PeerId peer);
  // Makes sure that the end of a peer that may be alive is noticed.
  void watch_for_end(link::PeerId peer);
  // Polls the messenger's copies to and from device memory, and gives up the peers that a failed one was for.
  void poll_copies(message::Messenger& messenger);
  // Has the carriers forget a peer that is not alive. The messenger must have done so.
  void forget(link::PeerId peer);

  bool drained() const { return network_->drained() && (local_ == nullptr || local_->drained()); }

  void poll_self() {
    if (self_.has_work()) self_.poll();
  }
  const link::SelfCarrier& self() const { return self_; }

 private:
  enum class Route : std::uint8_t { kUndecided, kChosen, kFailed };
  enum class Source : std::uint8_t { kThisHost, kNetwork };

  class Inlet final : public link::Sink {
   public:
    Inlet(Router& router, Source source) : router_(router), source_(source) {}

    bool on_fragment(link::PeerId peer, const link::Fragment& fragment) override {
      // A neighbour's end shows in shared memory at once, maybe before its first packets arrive.
      return router_.messages_->on_fragment(peer, fragment) || router_.route_of(peer) == Route::kFailed;
    }
    void on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) override {
      router_.messages_->on_loan_returned(peer, loan, delivered);
    }
    void on_peer_failed(link::PeerId peer, link::PeerFailure failure) override {
      router_.handle_failure(peer, failure, source_);
    }
    bool holds_for(link::PeerId peer) override { return router_.messages_->holds_for(peer); }
    bool waits_for(link::PeerId peer) override {
      // On this host a death shows without being looked for.
      return router_.messages_->waits_for(peer) ||
             (source_ == Source::kNetwork && router_.reaper_.awaits_death_of(peer));
    }

   private:
    Router& router_;
    Source source_;
  };

  Route& route_of(link::PeerId peer);
  bool is_neighbour(link::PeerId peer) const;
  void handle_failure(link::PeerId peer, link::PeerFailure failure, Source reporter);

  const link::PeerDirectory& directory_;
  PeerReaper& reaper_;
  FailureNotice notice_;
  Inlet from_network_{*this, Source::kNetwork};
  Inlet from_local_{*this, Source::kThisHost};
  link::SelfCarrier self_{from_local_};
  link::Sink* messages_ = nullptr;
  link::RemoteCarrier* network_ = nullptr;
  link::RemoteCarrier* local_ = nullptr;  // for endpoints of this host
  std::vector<Route> routes_;
};

}  // namespace spindrift::runtime
