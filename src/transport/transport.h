#pragma once

#include <functional>

#include "base/packets.h"
#include "link/carrier.h"
#include "transport/packet_writer.h"
#include "transport/peer_table.h"

namespace spindrift::transport {

// SRD: reliable, at most once, unordered, over many paths, to any number of peers.
//
// It does no I/O. Give it every packet that has arrived, then handle_timeouts(), then send what
// poll_transmit() yields, and come back by next_deadline().
class Transport final : public link::Carrier {
 public:
  using SizeNotice = std::function<void(link::PeerId, std::size_t packet_bytes)>;

  // Our own address is the directory's link::kSelf.
  Transport(const Config& config, link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  // Told when packets to a peer have to be smaller than the interfaces at both ends allow.
  void set_size_notice(SizeNotice notice) { size_notice_ = std::move(notice); }

  void send(link::PeerId id, ByteView header, const link::Payload& payload) override;
  void lend(link::PeerId id, link::Loan& loan) override;
  void watch(link::PeerId id) override;
  bool has_room(link::PeerId id) const override;
  bool prefers_copy(link::PeerId id) const override;

  void handle_datagram(const Datagram& received, Nanos now);
  // `read_up_to`: every packet that arrived before then has been handled.
  void handle_timeouts(Nanos read_up_to, Nanos now);
  bool poll_transmit(Nanos now, Burst& burst);
  bool wants_to_transmit() const { return !ready_.empty() || !challenges_.empty(); }
  Nanos next_deadline() const { return timers_.next_due_at(); }

  // After the first few of a run, small messages are held back to share packets. The caller decides for how
  // long: release_held() lets them go, and end_runs() also lets the next ones leave at once.
  bool holds_messages() const { return !held_.empty(); }
  void release_held();
  void end_runs() {
    ++run_epoch_;
    if (holds_messages()) release_held();
  }

  // True when all that was sent by copy has been acknowledged.
  bool drained() const { return resources_.parcels.in_use() == 0; }
  // Tells every peer that we are closing, with a last ACK. Unless we `delivered_all` that was reported
  // complete, it has to take that for a failure.
  void say_goodbye(bool delivered_all = true);
  // For a peer that is known by other means to be gone. Its loans come back, and the sink hears no more of
  // it.
  void abandon(link::PeerId id);
  // Frees all that is kept of a peer that has failed, so that its id can name another. Not from a callback.
  void forget(link::PeerId id) { peers_.forget(id); }

  bool has_met(link::PeerId id) const { return peers_.find(id) != nullptr; }
  std::size_t active_peers() const { return active_peers_; }
  link::PeerId peer_id_limit() const { return peers_.id_limit(); }
  // For monitoring. Null unless it is active.
  const ActivePeer* active_peer(link::PeerId id) const {
    return has_met(id) ? peers_.find(id)->active : nullptr;
  }
  const Counters& counters() const { return resources_.counters; }

 private:
  struct Challenge {
    Peer stranger;
    Route route;
  };

  // Peers' lives and timers, in transport.cpp.
  ActivePeer& activate(Peer& peer) { return peer.active != nullptr ? *peer.active : wake(peer); }
  [[gnu::cold, gnu::noinline]] ActivePeer& wake(Peer& peer);
  void deactivate(ActivePeer& active);
  [[gnu::cold, gnu::noinline]] void fail_peer(Peer& peer, link::PeerFailure failure);
  [[gnu::noinline]] void return_loans(link::PeerId id, bool delivered);
  void handle_timeout(ActivePeer& active, Nanos read_up_to, Nanos now);
  bool still_answers(ActivePeer& active);
  Nanos review_interval_ns() const;
  void make_ready(ActivePeer& active);
  void schedule(ActivePeer& active, Nanos now);
  void set_timer(ActivePeer& active, Nanos now);

  // In transport_input.cpp.
  ActivePeer* authenticate(ByteView bytes, wire::Packet& packet, Nanos now);
  [[gnu::cold, gnu::noinline]] Peer* meet(const wire::Packet& packet);
  void handle_packet(ActivePeer& active, const wire::Packet& packet, const Datagram& received, Nanos now);
  [[gnu::cold, gnu::noinline]] void handle_signal(ActivePeer& active, const wire::Header& header, Nanos now);
  [[gnu::cold, gnu::noinline]] ByteView join_pieces(ActivePeer& active, const wire::Packet& packet);
  void handle_data(ActivePeer& active, const wire::Packet& packet, const Datagram& received, Nanos now);

  // In transport_output.cpp.
  bool should_hold(ActivePeer& active, Nanos now) const;
  bool write_burst(ActivePeer& active, Nanos now, Burst& burst);
  void count(const Burst& burst);

  link::PeerDirectory& directory_;
  link::Sink& sink_;
  SenderResources resources_;
  PeerTable peers_;
  CreditLedger ledger_;
  PacketGuard guard_;
  PacketWriter writer_;
  std::size_t active_peers_ = 0;
  IntrusiveList<ActivePeer> ready_;
  IntrusiveList<ActivePeer> held_;
  TimerHeap<ActivePeer> timers_;
  Ring<Challenge> challenges_;
  std::uint32_t run_epoch_ = 0;
  SizeNotice size_notice_;
};

}  // namespace spindrift::transport
