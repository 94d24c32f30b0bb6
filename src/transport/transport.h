#pragma once

#include <functional>

#include "base/packets.h"
#include "link/carrier.h"
#include "transport/packet_writer.h"
#include "transport/pairing_table.h"

namespace spindrift::transport {

// SRD: reliable, at most once, unordered, over many paths, to any number of peers.
//
// It does no I/O. Give it every packet that has arrived, then handle_timeouts(), then send what
// poll_transmit() yields, and come back by next_deadline().
class Transport final : public link::RemoteCarrier {
 public:
  // What an operator should hear of. Each may be empty.
  struct Alerts {
    // Packets to a peer have to be smaller than the interfaces at both ends allow.
    std::function<void(link::PeerId, std::size_t packet_bytes)> size_reduced;
    // A peer that we have never heard from has been awaited for some seconds.
    std::function<void(link::PeerId)> never_answered;
  };

  // Our own address is the directory's link::kSelf.
  Transport(const Config& config, link::PeerDirectory& directory, link::Sink& sink, std::uint64_t seed);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  void set_alerts(Alerts alerts) { alerts_ = std::move(alerts); }

  void send(link::PeerId id, ByteView header, const link::Payload& payload) override;
  void lend(link::PeerId id, link::Loan& loan) override;
  void watch(link::PeerId id) override;
  bool has_room(link::PeerId id) const override;
  bool prefers_copy(link::PeerId id) const override;
  std::uint64_t round_trip_room_bytes(link::PeerId id) const override;

  void handle_datagram(const Datagram& received, Nanos now);
  // For an owner that reads several queues: packets that arrived after then may not have been handled yet.
  void note_read_up_to(Nanos at) { shares_.note_read_up_to(at); }
  // How long poll_transmit() took for a shared burst.
  void note_layout_time(Nanos took_ns, const Burst& burst) {
    resources_.send_buffer.note_layout_time(took_ns, burst.bytes());
  }
  // An ICMP "port unreachable" has quoted the start of a packet.
  void handle_refusal(ByteView quoted, Nanos now);
  // `read_up_to`: every packet that arrived before then has been handled.
  void handle_timeouts(Nanos read_up_to, Nanos now);
  bool poll_transmit(Nanos now, Burst& burst);
  bool wants_to_transmit() const { return !ready_.empty() || !notices_.empty(); }
  Nanos next_deadline() const { return std::min(timers_.next_due_at(), disowned_.deadline()); }

  // After the first few of a run, small messages are held back to share packets. The caller decides for how
  // long: release_held() lets them go, and end_runs() also lets the next ones leave at once.
  bool holds_messages() const { return !held_.empty(); }
  void release_held();
  void end_runs() {
    ++run_epoch_;
    if (holds_messages()) release_held();
  }

  bool drained() const override {
    return resources_.parcels.in_use_bytes() == 0 && resources_.copied_fragments == 0;
  }
  // Tells every peer that we are closing, with a last ACK. Unless we `delivered_all` that was reported
  // complete, it has to take that for a failure. A peer stays active until it has answered, or has been
  // told often enough.
  void say_goodbye(Nanos now, bool delivered_all = true);
  bool abandon(link::PeerId id) override;
  void disown(link::PeerId id) override;
  void forget(link::PeerId id) override { peers_.forget(id); }

  // Of the host that data was last sent to; zero until it is known.
  Nanos latest_base_rtt_ns() const { return latest_base_rtt_ns_; }
  // Counts the bursts that a peer may have been waiting for.
  std::uint64_t awaited_sends() const { return awaited_sends_; }

  bool has_met(link::PeerId id) const override { return peers_.find(id) != nullptr; }
  std::size_t active_peers() const { return active_peers_; }
  link::PeerId peer_id_limit() const { return peers_.id_limit(); }
  // For monitoring. Null unless it is active.
  const ActivePeer* active_peer(link::PeerId id) const {
    return has_met(id) ? peers_.find(id)->active : nullptr;
  }
  const Counters& counters() const { return resources_.counters; }

 private:
  // Peers' lives and timers, in transport.cpp.
  ActivePeer& activate(Peer& peer) { return peer.active != nullptr ? *peer.active : wake(peer); }
  [[gnu::cold, gnu::noinline]] ActivePeer& wake(Peer& peer);
  void deactivate(ActivePeer& active);
  bool returns_loans_at_once(const Peer* peer) const;
  void set_active_peers(std::size_t count);
  [[gnu::cold, gnu::noinline]] void fail_peer(Peer& peer, link::PeerFailure failure);
  [[gnu::noinline]] void return_loans(link::PeerId id, bool delivered);
  void handle_timeout(ActivePeer& active, Nanos read_up_to, Nanos now);
  // False when the peer is no longer active.
  bool review(ActivePeer& active, Nanos now);
  void ask_host(ActivePeer& active);
  void send_goodbye(ActivePeer& active);
  void wake_next(const RemoteHost& host, const ActivePeer* served);
  void make_ready(ActivePeer& active);
  void schedule(ActivePeer& active, Nanos now);
  void set_timer(ActivePeer& active, Nanos now);

  // In transport_input.cpp.
  ActivePeer* authenticate(Peer* peer, ByteView bytes, wire::Packet& packet, Nanos now);
  [[gnu::cold, gnu::noinline]] Peer* meet(const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] void answer_outsider(Peer* peer, const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] void handle_parting(Peer& peer, const wire::Header& header);
  void acknowledge_parting(Peer& peer, const wire::Header& header);
  // False when it is malformed.
  bool handle_packet(ActivePeer& active, const wire::Packet& packet, const Datagram& received, Nanos now);
  [[gnu::noinline]] std::size_t handle_train(ActivePeer& active, const wire::Packet& leader, ByteView bytes,
                                             bool marked);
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
  PairingTable peers_;
  BufferShares shares_;
  PacketGuard guard_;
  PacketWriter writer_;
  std::size_t active_peers_ = 0;
  IntrusiveList<ActivePeer> ready_;
  IntrusiveList<ActivePeer> held_;
  TimerHeap<ActivePeer> timers_;
  DisownedPeers disowned_;
  Ring<Notice> notices_;
  Nanos now_ = 0;  // as last given
  std::uint16_t goodbye_flags_ = 0;
  std::uint64_t awaited_sends_ = 0;
  Nanos latest_base_rtt_ns_ = 0;
  std::uint32_t run_epoch_ = 0;
  Alerts alerts_;
};

}  // namespace spindrift::transport
