#pragma once

// The production transport on simulated hosts. Its headers cross the fabric byte for byte.

#include <memory>
#include <vector>

#include "sim/stacks/stack.h"
#include "transport/transport.h"

namespace spindrift::sim {

inline constexpr std::size_t kSrdHeaderBytes =
    sizeof(wire::Header) + sizeof(wire::ChunkHeader) + sizeof(std::uint32_t) + sizeof(FlowId);
inline constexpr std::uint32_t kSrdNicPaths = 256;

// What a transport in a NIC and one over sockets have in common: endpoints, their flows and their packets.
class SrdStack : public Stack {
 public:
  void start(FlowId id) override;
  SendTotals totals() const override { return totals_; }

 protected:
  // Endpoints are numbered host by host.
  using Rank = std::uint32_t;

  struct Endpoint final : link::Sink {
    Endpoint(SrdStack& owner, Rank number);

    bool on_fragment(link::PeerId peer, const link::Fragment& fragment) override;
    void on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) override;
    void on_peer_failed(link::PeerId peer, link::PeerFailure failure) override;

    SrdStack& stack;
    Rank rank;
    Alarm alarm;
    std::vector<link::PeerId> failed_peers;
    link::PeerDirectory directory;
    transport::Transport transport;
  };

  explicit SrdStack(const World& world);

  virtual transport::Config config_for(Host host) = 0;
  // The endpoint has been given more to send.
  virtual void on_posted(Endpoint& endpoint) = 0;

  const World& world() const { return world_; }
  std::uint32_t ranks_per_host() const { return world_.scenario.srd.ranks; }
  Host host_of(Rank rank) const { return rank / ranks_per_host(); }
  Endpoint* find_endpoint(Rank rank) const { return endpoints_[rank].get(); }
  Endpoint& endpoint_of(Rank rank);
  static Rank destination_of(Packet& packet);

  // Adds the packets of the endpoint's next burst to `packets`, if it has one.
  void take_burst(Endpoint& endpoint, PacketQueue& packets);
  void hand_over(Endpoint& endpoint, Packet& packet, Nanos arrived_at);
  void run_timers(Endpoint& endpoint, Nanos read_up_to) const;

 private:
  Address address_of(Rank rank) const;
  bool lend(Endpoint& endpoint, Rank to, FlowId id, std::uint64_t bytes);

  World world_;
  std::uint64_t salt_;
  // All loans name this memory. Nothing reads it, so it takes up addresses alone.
  std::unique_ptr<std::byte[]> payload_;
  iovec payload_iov_;
  Pool<link::Loan> loans_;
  std::vector<std::uint32_t> open_loans_;  // by flow
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
  SendTotals totals_;
  Burst burst_;
  std::array<std::byte, wire::kMaxPacketBytes> datagram_{};
};

}  // namespace spindrift::sim
