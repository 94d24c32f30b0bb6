#pragma once

// When acknowledgements are asked for, and when they are sent. An ACK costs both hosts as much as a burst of
// data, so it waits for a reply to ride on unless its sender needs it now.

#include <cstdint>

#include "base/nanos.h"
#include "base/serial.h"
#include "transport/arrival_tracker.h"
#include "transport/config.h"

namespace spindrift::transport {

// The sending side.
class AckRequests {
 public:
  struct Sent {
    std::size_t bytes = 0;
    std::size_t limit_bytes = 0;  // what may be in flight
    bool repairs = false;
    bool has_loans = false;
    bool crowds_window = false;  // what is in flight and queued takes half of it
    bool fills_window = false;
    bool fills_credit = false;
    bool answer_is_due = false;  // to an earlier request
    bool empties_queue = false;
  };

  // A peer that was often slow to answer a probe will not be probed soon, so its ACKs may as well wait.
  static std::uint8_t patience_to_offer(Nanos probe_patience_ns) {
    return saturated<std::uint8_t>(probe_patience_ns * 2 / 3 / wire::kPatienceUnitNs);
  }

  // Whether the burst should ask for an ACK at once.
  bool asks(const Sent& burst);
  void on_all_acknowledged() { unasked_bytes_ = 0; }

 private:
  std::size_t unasked_bytes_ = 0;
  bool lender_waits_ = false;
};

// The receiving side.
class AckPolicy {
 public:
  explicit AckPolicy(const Config& config) : config_(config) {}

  void on_data(const wire::Header& header, ArrivalTracker::Arrival arrival, bool has_gaps,
               std::size_t receipts, Nanos arrived_at, Nanos now);
  // Of an ACK that matters, each on another path.
  void owe_copies(std::uint8_t copies) { copies_ = copies; }

  bool owed() const { return due_at_ != kNever; }
  Nanos due_at() const { return due_at_; }
  bool due(Nanos now) const { return due_at_ <= now || copies_ > 0; }
  std::uint8_t copies_owed() const { return copies_; }
  // Whether the next ACK is a copy of one that has left by the usual path.
  bool next_is_copy() const { return copies_sent_ > 0; }
  bool next_is_last_resort() const { return copies_sent_ >= 2; }

  void on_data_sent(Nanos now);
  // Behind a stream of full packets, which leave it no room, an ACK would wait for ever.
  bool goes_before_data(Nanos now) const { return missed_ride_ && due(now); }

  // True when it was the last that is owed.
  bool on_ack_sent();
  // Whether the peer can do nothing until it has this ACK.
  bool awaited() const { return awaited_; }

 private:
  const Config& config_;
  Nanos due_at_ = kNever;
  std::uint8_t copies_ = 0;
  std::uint8_t last_path_ = 0;
  bool awaited_ = false;
  std::uint8_t copies_sent_ = 0;
  bool missed_ride_ = false;
  bool replies_ = false;     // we answered its last loan with data at once
  Nanos loan_ended_at_ = 0;  // unless we have sent data since
};

}  // namespace spindrift::transport
