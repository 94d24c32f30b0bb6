#pragma once

#include <cstdint>
#include <optional>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "message/id_table.h"
#include "message/keyed_queues.h"
#include "message/outbound.h"
#include "message/shared_state.h"
#include "wire/record.h"

namespace spindrift::message {

// Carries outgoing operations from their posting, past fences and waits for credit, to their completion. Each
// on_* that returns false has met a record that makes no sense, and has changed nothing.
class Initiator {
 public:
  explicit Initiator(SharedState& shared);

  // Sends, in initiator_send.cpp.
  PostResult send(const SendRequest& request);
  bool on_grant(link::PeerId id, const wire::Grant& grant);
  bool on_credit(link::PeerId id, const wire::Credit& credit);
  void on_credit_recall(link::PeerId id);

  // Accesses to remote memory, in initiator_access.cpp.
  PostResult read(const RmaRequest& request);
  PostResult write(const RmaRequest& request);
  PostResult atomic(const AtomicRequest& request);
  bool on_reply(link::PeerId id, const wire::Reply& reply, const link::Fragment& fragment);

  bool on_answer(link::PeerId id, const wire::Answer& answer);
  void on_loan_returned(link::Loan& loan, bool delivered);
  void on_peer_failed(link::PeerId id);

  bool owes_data();

 private:
  PostResult send_slowly(const SendRequest& request, std::uint64_t bytes);
  std::uint32_t least_send_cost(std::uint64_t bytes) const;
  std::uint64_t wanted_first_bytes(const link::Carrier& carrier, const Outbound& outbound) const;
  void start_send(Outbound& outbound, Peer& peer);

  std::optional<PostResult> turn_away_access(const RmaRequest& request, Operation operation,
                                             std::uint64_t copied_bytes);
  Outbound& create_access(const RmaRequest& request, Operation operation, wire::RecordType type);
  void start_access(Outbound& outbound, Peer& peer);
  void send_write(Outbound& outbound);
  void await_landing(Outbound& outbound);

  // Empty when the operation can be taken on.
  std::optional<PostResult> turn_away(const Outgoing& request, Operation operation);
  Outbound& create(const Outgoing& request, Operation operation);
  bool must_defer(const Outgoing& request, std::uint32_t cost_bytes);
  void ask_for_credit(link::PeerId id, std::uint32_t cost_bytes);
  PostResult try_again_with_credit(link::PeerId id, std::uint32_t cost_bytes);
  bool can_hold(std::uint64_t bytes) const;
  void hold(Outbound& outbound, std::uint64_t bytes);
  void hold_source(Outbound& outbound);
  void drop_held(Outbound& outbound);

  void launch(Outbound& outbound, bool defer);
  void start(Outbound& outbound, Peer& peer);
  void start_deferred(link::PeerId id);
  void undefer(Outbound& outbound, Peer& peer);
  void start_flush(Outbound& fenced, Peer& peer);
  void lend(Outbound& outbound, ByteView header, const link::Payload& payload, bool bulk);

  void report(Outbound& outbound);
  void end_if_done(Outbound& outbound);
  void on_progress(Outbound& outbound);
  void end(Outbound& outbound);

  SharedState& shared_;
  const std::uint64_t whole_limit_bytes_;  // longer messages may wait for a grant
  const std::uint64_t copy_limit_bytes_;   // longer messages are lent
  std::size_t held_bytes_ = 0;
  Pool<Outbound> outbounds_;
  Pool<OutboundLoan> loans_;
  IdTable<Outbound, std::uint32_t, 20> ids_;
  IntrusiveList<Outbound, AllOutbound> all_;
  KeyedQueues<Outbound> deferred_;  // by peer
};

}  // namespace spindrift::message
