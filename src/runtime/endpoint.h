#pragma once

#include <functional>
#include <memory>
#include <string>

#include "io/interface.h"
#include "message/messenger.h"
#include "runtime/engine.h"
#include "runtime/huge_page_memory.h"
#include "runtime/live_counters.h"
#include "runtime/network.h"
#include "runtime/peer_survey.h"
#include "runtime/pool_memory.h"
#include "runtime/port.h"
#include "runtime/router.h"
#include "runtime/settings.h"
#include "shm/carrier.h"

namespace spindrift::runtime {

// One receiving port with its carriers and its message layer.
// open() and the destructor take the engine's lock; every other call needs it held.
class Endpoint final : public Port, EngineTask, message::CompletionSink, PeerReaper::Layers {
 public:
  // On the interfaces' addresses, and on the first one's port unless that is zero.
  static Result<std::unique_ptr<Endpoint>> open(Engine& engine, const Settings& settings,
                                                const std::vector<io::Interface>& interfaces,
                                                message::RegionTable& regions,
                                                message::CompletionSink& completions);

  // Lingers to deliver what was reported complete, then writes the counters. It reports no more completions.
  ~Endpoint() override;

  const Address& address() const override { return directory_.address(link::kSelf); }
  const Address& peer_address(link::PeerId peer) const override { return directory_.address(peer); }

  // Fails for an address that this endpoint cannot reach.
  Result<link::PeerId> add_peer(const Address& address);

  // Says which addresses the application has. Any other peer is forgotten when it fails.
  void set_address_book(std::function<bool(const Address&)> is_listed) { is_listed_ = std::move(is_listed); }
  // The application no longer has this address.
  void remove_peer(const Address& address);

  message::Messenger& messenger() { return *messenger_; }

  Nanos latest_base_rtt_ns() const override { return network_->transport().latest_base_rtt_ns(); }

  void give_up() override { gave_up_ = true; }

  // After posting to the messenger: sends what should leave now.
  void flush();

  void poll(bool caller_has_work) override;

 private:
  Endpoint(Engine& engine, Settings settings, const Address& own, message::CompletionSink& completions);

  Result<> start_shared_memory();
  void release_layers();
  void poll_everything();
  bool network_can_wait();
  bool poll_local();
  void poll_kernel();
  void poll_copies();
  void linger();
  bool serve_until(Nanos deadline, bool (Endpoint::*finished)() const);
  bool delivered_all() const;
  bool peers_have_left() const {
    return network_->transport().active_peers() == 0 && !network_->transport().wants_to_transmit();
  }
  void announce_failure(link::PeerId peer, link::PeerFailure failure);

  // In endpoint_counters.cpp.
  void start_live_counters();
  std::optional<std::string> compose_snapshot(Nanos now);
  StatsFile counters() const;
  void write_counters() const;

  bool is_listed(link::PeerId peer) override { return is_listed_ && is_listed_(peer_address(peer)); }
  bool may_be_alive(link::PeerId peer) override { return router_.may_be_alive(peer); }
  void end_receives_from(link::PeerId peer) override { messenger_->end_receives_from(peer); }
  bool forget(link::PeerId peer) override;
  Nanos serve(std::vector<pollfd>& waits) override;
  void on_completion(const message::Completion& completion) override;
  std::size_t unread_bytes() const override {
    return completions_ == nullptr ? 0 : completions_->unread_bytes();
  }

  Engine& engine_;
  Settings settings_;
  std::string interface_name_;
  message::CompletionSink* completions_;  // null once closing
  std::unique_ptr<HugePageMemory> huge_pages_;
  PoolMemory heap_;
  link::PeerDirectory directory_;
  std::function<bool(const Address&)> is_listed_;
  PeerReaper reaper_{*this};
  Router router_;
  std::unique_ptr<message::Messenger> messenger_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<shm::Carrier> shm_;  // null when turned off
  Nanos shm_serviced_at_ = 0;
  poll_policy::KernelPolls kernel_polls_;
  bool shm_worked_ = false;  // since serve() began
  bool shm_asleep_ = false;
  bool attached_ = false;
  bool gave_up_ = false;
  Nanos opened_at_ = 0;
  std::unique_ptr<LiveCounters> live_counters_;  // null if it could not be had
  std::unique_ptr<PeerSurvey> survey_;           // while one is under way
};

}  // namespace spindrift::runtime
