#pragma once

#include <cstdint>
#include <vector>

#include "sim/event_queue.h"
#include "sim/scenario.h"

namespace spindrift::sim {

using FlowId = std::uint32_t;

// One message, from when it is handed to the transport until its sender knows that all of it arrived.
struct Flow {
  Host from = 0;
  Host to = 0;
  std::uint64_t bytes = 0;
  std::uint64_t tag = 0;  // the workload's own
  std::uint64_t received_bytes = 0;
  Nanos started_at = 0;
  Nanos ended_at = kNever;
  std::uint16_t open_parts = 1;  // on as many connections
  std::uint8_t channel = 0;      // of a collective; each has connections of its own
  bool failed = false;

  bool completed() const { return ended_at != kNever && !failed; }
};

// Payload that arrived in equal spans of time. The spans widen as the run goes on.
class Timeline {
 public:
  void add(Nanos at, std::uint64_t bytes);
  Nanos span_ns() const { return Nanos{1} << shift_; }
  const std::vector<std::uint64_t>& bytes() const { return bytes_; }

 private:
  int shift_ = 8;
  std::vector<std::uint64_t> bytes_;
};

// Every flow that has started. Transports report here, and the workload hears of it.
class Flows {
 public:
  class Listener {
   public:
    virtual void on_progress(const Flow& /*flow*/, std::uint64_t /*bytes*/) {}
    virtual void on_received(const Flow& flow) = 0;
    virtual void on_sent(const Flow& flow) = 0;

   protected:
    ~Listener() = default;
  };

  explicit Flows(const EventQueue& events) : events_(events) {}

  void listen(Listener& listener) { listener_ = &listener; }
  FlowId add(Host from, Host to, std::uint64_t bytes, std::uint64_t tag, std::uint8_t channel);
  const Flow& operator[](FlowId id) const { return flows_[id]; }

  // Only of bytes that had not arrived before.
  void note_received(FlowId id, std::uint64_t bytes);
  void split(FlowId id, std::uint16_t parts) { flows_[id].open_parts = parts; }
  // Once for each part.
  void note_sent(FlowId id);
  void note_failed(FlowId id);

  std::size_t started() const { return flows_.size(); }
  std::size_t completed() const { return completed_; }
  std::size_t failed() const { return failed_; }
  std::uint64_t received_bytes() const { return received_bytes_; }
  Nanos last_progress_at() const { return last_progress_at_; }
  const Timeline& timeline() const { return timeline_; }
  std::vector<Flow> take() { return std::move(flows_); }

 private:
  const EventQueue& events_;
  Listener* listener_ = nullptr;
  std::vector<Flow> flows_;
  std::size_t completed_ = 0;
  std::size_t failed_ = 0;
  std::uint64_t received_bytes_ = 0;
  Nanos last_progress_at_ = 0;
  Timeline timeline_;
};

}  // namespace spindrift::sim
