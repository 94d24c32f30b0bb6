#pragma once

#include <tsl/robin_map.h>

#include <memory>
#include <vector>

#include "base/counters.h"
#include "base/fork_guard.h"
#include "base/intrusive_list.h"
#include "base/result.h"
#include "link/carrier.h"
#include "link/peer_directory.h"
#include "shm/context.h"
#include "shm/inbound.h"
#include "shm/inbound_set.h"
#include "shm/outbound.h"
#include "shm/switchboard.h"

namespace spindrift::shm {

// Carries records between the endpoints of one user in one network namespace. No call blocks, and none may
// overlap another. Only poll() and abandon() call the sink. In a forked child every call does nothing.
class Carrier final : public link::RemoteCarrier, private Switchboard::Listener {
 public:
  // Listens under the name of the endpoint's first locator, whose port must stay bound meanwhile. Where
  // the system refuses that, it says so and reaches nobody.
  static Result<std::unique_ptr<Carrier>> open(Config config, link::PeerDirectory& directory,
                                               link::Sink& sink);

  // Peers still get what is in the rings. Loans are not returned, and their memory is read no more.
  ~Carrier();

  // A peer may decline shared memory after connect(). All that it was sent, and is sent later, then goes to
  // this carrier. Without one it counts as dead.
  void divert_to(link::Carrier& network) { network_ = &network; }

  bool connect(link::PeerId peer) override;
  void send(link::PeerId peer, ByteView header, const link::Payload& payload) override;
  void lend(link::PeerId peer, link::Loan& loan) override;
  void moved(link::PeerId peer, link::Loan& loan) override;
  void watch(link::PeerId peer) override;
  bool has_room(link::PeerId peer) const override;
  std::uint64_t round_trip_room_bytes(link::PeerId peer) const override;
  bool prefers_copy(link::PeerId peer) const override;

  // Delivers, returns loans, reports failures and writes what waits. True when it did any of that.
  // It makes no system call when there is nothing to do.
  bool poll();

  // Takes in new peers, doorbells and hang-ups, for the next poll() to act on. Call it whenever fd() is
  // readable, and every few tens of microseconds while polling, with or without peers.
  void service();
  int fd() const { return switchboard_.fd(); }

  // False: there is work, so poll() instead. True: until wake(), fd() turns readable when there is work,
  // whatever calls other threads make meanwhile.
  bool prepare_to_sleep();
  void wake();

  // Delivers what the peer wrote, and hangs up on it, now and whenever it calls.
  bool abandon(link::PeerId peer) override;
  void disown(link::PeerId peer) override { abandon(peer); }
  bool has_met(link::PeerId peer) const override;
  void forget(link::PeerId peer) override { forgotten_peers_ += peers_.erase(peer); }
  bool drained() const override;

  bool has_peers() const { return peers_.size() + forgotten_peers_ > context_.counters.failed_peers; }

  std::uint64_t single_copy_bytes() const { return context_.counters.single_copy_bytes; }
  void report(CounterSink& counters) const;

 private:
  struct Peer {
    std::unique_ptr<Outbound> outbound;
    std::unique_ptr<Inbound> inbound;
    bool diverted = false;
    bool gone = false;
    bool timed_out = false;
    bool reported = false;
  };

  Carrier(Config config, link::PeerDirectory& directory, link::Sink& sink);

  void on_arrival(const Address& writer, Channel channel, PeerMemory memory) override;
  void on_signal(link::PeerId peer, Channel::Role own_role, bool hung_up) override;
  void on_reminder() override { review_is_due_ = true; }
  void on_corrupt(const Inbound& in);

  Outbound* outbound(link::PeerId peer) const;
  link::Carrier* diversion(link::PeerId peer) const;
  void divert(link::PeerId peer);
  void enlist(Outbound& out);
  void plan_review();
  void review();
  void want_doorbells(bool wanted);
  bool mark_gone(link::PeerId peer);
  void report_failure(link::PeerId peer);
  void disconnect(link::PeerId peer);

  ForkStamp stamp_;
  Context context_;
  link::PeerDirectory& directory_;
  link::Carrier* network_ = nullptr;
  Switchboard switchboard_;
  InboundSet inbounds_;
  IntrusiveList<Outbound> busy_;
  tsl::robin_map<link::PeerId, Peer> peers_;
  std::vector<link::PeerId> gone_;  // not yet reported
  std::size_t forgotten_peers_ = 0;
  bool asleep_ = false;
  bool review_is_planned_ = false;
  bool review_is_due_ = false;
};

}  // namespace spindrift::shm
