#pragma once

#include <memory>
#include <optional>

#include "base/counters.h"
#include "base/nanos.h"
#include "link/carrier.h"
#include "message/completion.h"
#include "message/config.h"
#include "message/region_table.h"
#include "message/requests.h"

namespace spindrift::message {

// The message layer of one endpoint: order, matching, rendezvous, RMA and atomics over any carrier.
class Messenger final : public link::Sink {
 public:
  Messenger(const Config& config, link::Router& router, RegionTable& regions, CompletionSink& completions);
  ~Messenger();

  PostResult send(const SendRequest& request);
  PostResult receive(const ReceiveRequest& request);
  PostResult read(const RmaRequest& request);
  PostResult write(const RmaRequest& request);
  PostResult atomic(const AtomicRequest& request);

  // Ends one receive that has not matched yet with Status::kCancelled. False when there is none.
  bool cancel(void* context);

  // True while an operation that was reported complete needs more than the carriers' copies to arrive.
  bool owes_data() const;
  // No more receives will be posted, so messages that find none are dropped.
  void begin_closing();

  // While senders wait for memory, the owner says when the application looks for completions or sleeps until
  // there are some.
  bool senders_wait() const;
  void on_application_poll(Nanos now);

  // While copies to or from device memory are under way, the owner polls them. A peer that comes back from
  // that has to be given up, with PeerFailure::kAborted.
  bool awaits_copies() const;
  std::optional<link::PeerId> poll_copies();

  // A peer that closed in good order now counts as any other that has failed.
  void end_receives_from(link::PeerId peer);

  // Of a peer that has failed or was never met, so that its id can name another. False while a message or a
  // receive refers to it.
  bool forget(link::PeerId peer);

  void report(CounterSink& sink) const;

  bool on_fragment(link::PeerId peer, const link::Fragment& fragment) override;
  void on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) override;
  void on_peer_failed(link::PeerId peer, link::PeerFailure failure) override;
  bool waits_for(link::PeerId peer) override;
  bool holds_for(link::PeerId peer) override;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace spindrift::message
