#include "sim/flows.h"

namespace spindrift::sim {

void Timeline::add(Nanos at, std::uint64_t bytes) {
  constexpr Nanos kMaxSpans = 200;
  for (; at >> shift_ >= kMaxSpans; ++shift_) {
    for (std::size_t index = 1; index < bytes_.size(); ++index)
      bytes_[index / 2] += std::exchange(bytes_[index], 0);
    bytes_.resize((bytes_.size() + 1) / 2);
  }
  const std::size_t index = at >> shift_;
  if (index >= bytes_.size()) bytes_.resize(index + 1);
  bytes_[index] += bytes;
}

FlowId Flows::add(Host from, Host to, std::uint64_t bytes, std::uint64_t tag, std::uint8_t channel) {
  flows_.push_back(
      {.from = from, .to = to, .bytes = bytes, .tag = tag, .started_at = events_.now(), .channel = channel});
  return static_cast<FlowId>(flows_.size() - 1);
}

// The listener gets copies, since it may add flows.
void Flows::note_received(FlowId id, std::uint64_t bytes) {
  received_bytes_ += bytes;
  last_progress_at_ = events_.now();
  timeline_.add(events_.now(), bytes);
  Flow& flow = flows_[id];
  flow.received_bytes += bytes;
  listener_->on_progress(flow, bytes);
  if (flow.received_bytes == flow.bytes) listener_->on_received(Flow(flow));
}

void Flows::note_sent(FlowId id) {
  if (--flows_[id].open_parts > 0) return;
  assert(flows_[id].received_bytes == flows_[id].bytes);
  flows_[id].ended_at = last_progress_at_ = events_.now();
  ++completed_;
  listener_->on_sent(Flow(flows_[id]));
}

void Flows::note_failed(FlowId id) {
  if (std::exchange(flows_[id].failed, true)) return;
  flows_[id].ended_at = events_.now();
  ++failed_;
}

}  // namespace spindrift::sim
