#pragma once

#include <functional>
#include <optional>
#include <set>

#include "message/messenger.h"
#include "runtime/router.h"
#include "shm/carrier.h"
#include "support/virtual_fabric.h"

namespace spindrift::test {

// What runtime::Endpoint puts together, on a virtual fabric in the place of sockets and a clock. Shared
// memory is the real thing, within this process.
class VirtualEndpoint final : public link::Sink, message::CompletionSink, runtime::PeerReaper::Layers {
 public:
  // Peers are named by their incarnations, since an id is used again.
  struct Observer {
    std::function<void(const message::Completion&, std::uint64_t peer)> on_completion;
    std::function<void(std::uint64_t peer, link::PeerFailure)> on_failure;
    std::function<void(std::uint64_t peer)> on_forgotten;
  };

  VirtualEndpoint(VirtualFabric& fabric, bool shares_memory)
      : fabric_(fabric), shares_memory_(shares_memory) {}

  // `host` must have been made with this endpoint as its sink.
  void open(VirtualFabric::Host& host, const message::Config& config, Observer observer);

  // Before any operation.
  void add_device(const staging::StageSizes& shape, std::uint64_t seed);
  // Null without a device.
  staging::Stage* stage() { return stage_.get(); }

  // As in an address vector.
  link::PeerId insert(const Address& peer);
  void remove(const Address& peer);
  // As a post does, even one that is then turned away.
  void choose_carrier(link::PeerId peer) { router_->carrier_for(peer); }
  bool remembers(const Address& peer) const { return host_->directory.find(peer) != link::kAnyPeer; }

  // The application polls all the time, unless it is computing.
  void compute_until(Nanos end);
  bool computes() const { return fabric_.now() < computes_until_; }
  // True when it gave senders credit or polled its device, which has to be flushed.
  bool poll();
  // True when it did something, which may have given work to a neighbour or to the network.
  bool poll_shared_memory();
  void poll_departures() { reaper_.poll(fabric_.now()); }
  Nanos due_at() const;

  // How far what it holds for the application has grown past the budget while that computes.
  std::uint64_t excess_bytes() const;

  bool delivered_all() const {
    return host_->transport.drained() && (!shm_ || shm_->drained()) && !messenger_->owes_data();
  }
  bool shares_memory() const { return shares_memory_; }
  // Zero without shared memory.
  std::uint64_t shm_counter(std::string_view name) const;

  message::Messenger& messenger() { return *messenger_; }
  message::RegionTable& regions() { return regions_; }

 private:
  std::uint64_t incarnation_of(link::PeerId peer) const;

  bool on_fragment(link::PeerId peer, const link::Fragment& fragment) override {
    return router_->network_sink().on_fragment(peer, fragment);
  }
  void on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) override {
    router_->network_sink().on_loan_returned(peer, loan, delivered);
  }
  void on_peer_failed(link::PeerId peer, link::PeerFailure failure) override {
    router_->network_sink().on_peer_failed(peer, failure);
  }
  bool waits_for(link::PeerId peer) override { return router_->network_sink().waits_for(peer); }
  bool holds_for(link::PeerId peer) override { return router_->network_sink().holds_for(peer); }

  void on_completion(const message::Completion& completion) override {
    observer_.on_completion(completion, incarnation_of(completion.peer));
  }

  bool is_listed(link::PeerId peer) override { return listed_.contains(incarnation_of(peer)); }
  bool may_be_alive(link::PeerId peer) override { return router_->may_be_alive(peer); }
  void end_receives_from(link::PeerId peer) override { messenger_->end_receives_from(peer); }
  bool forget(link::PeerId peer) override;

  VirtualFabric& fabric_;
  bool shares_memory_;
  VirtualFabric::Host* host_ = nullptr;
  Observer observer_;
  std::set<std::uint64_t> listed_;
  std::size_t budget_bytes_ = 0;
  bool overdrawn_ = false;  // the application has waited with the budget full, so more was taken
  Nanos computes_until_ = 0;
  runtime::PeerReaper reaper_{*this};
  std::unique_ptr<staging::Stage> stage_;
  message::RegionTable regions_;
  std::optional<runtime::Router> router_;
  std::optional<message::Messenger> messenger_;
  std::unique_ptr<shm::Carrier> shm_;  // after the messenger, whose loans it holds
};

}  // namespace spindrift::test
