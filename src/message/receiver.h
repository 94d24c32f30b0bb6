#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <cstdint>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "message/credit_ledger.h"
#include "message/id_table.h"
#include "message/keyed_queues.h"
#include "message/receive_buffers.h"
#include "message/shared_state.h"
#include "message/unexpected_queue.h"
#include "wire/record.h"
#include "wire/record_envelope.h"

namespace spindrift::message {

// Brings incoming messages and receives together. Each on_* returns false for a record that makes no sense,
// and has then changed nothing.
class Receiver {
 public:
  Receiver(SharedState& shared, CreditLedger& credit);

  PostResult receive(const ReceiveRequest& request);
  bool cancel(void* context) { return receives_.cancel(context); }

  // The first fragment to arrive of the message whose turn it is, and then its others.
  bool on_envelope(link::PeerId id, Peer& peer, const wire::Envelope& envelope,
                   const link::Fragment& fragment);
  bool on_more_of_first_part(link::PeerId id, std::uint32_t number, const link::Fragment& fragment);

  bool on_bulk(link::PeerId id, const wire::Bulk& bulk, const link::Fragment& fragment);
  bool on_flush(link::PeerId id, Peer& peer, const wire::Flush& flush);
  void on_peer_failed(link::PeerId id);
  void on_messages_lost() { receives_.fail_undirected(); }
  void begin_closing() { closing_ = true; }

 private:
  struct Incomplete;

  // A message that could not be finished as its envelope arrived.
  struct Inbound : UnexpectedEntry, ListHook<Incomplete> {
    bool matched = false;
    Status failure = Status::kOk;  // its sender failed before all of it was here
    std::uint32_t first_missing_bytes = 0;
    std::uint32_t stored_end = 0;  // of the last byte that came before its receive
    std::uint64_t granted_missing_bytes = 0;
    std::uint64_t receive_id = 0;  // while granted bytes are missing
    Buffer stored;                 // gathers a first part that began to arrive before its receive
    Placement placement;
  };

  void post(const ReceiveRequest& request);
  void peek(const ReceiveRequest& request);
  PostResult take_claimed(const ReceiveRequest& request);

  void admit(link::PeerId id, const wire::Envelope& envelope, const link::Fragment& fragment,
             const Placement& placement);
  static void gather(Inbound& inbound, const link::Fragment& fragment);
  void assign(Inbound& inbound, const Placement& placement);
  void grant_rest(Inbound& inbound);
  void advance(Inbound& inbound);
  void finish(Inbound& inbound);
  void await_landing(Inbound& inbound);
  void expect_no_more(Inbound& inbound);
  void drop_stored(Inbound& inbound);
  void answer_flush(link::PeerId id, Peer& peer);

  SharedState& shared_;
  CreditLedger& credit_;
  bool closing_ = false;
  ReceiveBuffers receives_;
  Pool<Inbound> inbounds_;
  std::array<UnexpectedQueue, 2> unexpected_;                     // untagged, tagged
  KeyedQueues<UnexpectedEntry> claimed_;                          // by context
  tsl::robin_map<std::uint64_t, Inbound*, MixingHash> arriving_;  // first parts, by peer and number
  IdTable<Inbound, std::uint64_t, 32> granted_;
  IntrusiveList<Inbound, Incomplete> incomplete_;  // those that may need more from their sender
};

}  // namespace spindrift::message
