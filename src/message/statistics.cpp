#include "message/statistics.h"

namespace spindrift::message {

void Statistics::report(CounterSink& sink) const {
  sink.count("messages_sent", messages_sent);
  sink.count("message_bytes_sent", message_bytes_sent);
  sink.count("eager_sends", messages_sent - rendezvous_sends - envelope_only_sends);
  sink.count("rendezvous_sends", rendezvous_sends);
  sink.count("envelope_only_sends", envelope_only_sends);
  sink.count("messages_received", messages_received);
  sink.count("message_bytes_received", message_bytes_received);
  sink.count("truncated_receives", truncated_receives);
  sink.count("unexpected_messages", unexpected_messages);
  sink.count("unexpected_peak_bytes", unexpected_peak_bytes);
  sink.count("stashed_fragments", stashed_fragments);
  sink.count("stashed_fragments_rejected", stashed_fragments_rejected);
  sink.count("credit_top_ups", credit_top_ups);
  sink.count("credit_starvations", credit_starvations);
  sink.count("credit_recalls", credit_recalls);
  sink.count("credit_waits", credit_waits);
  sink.count("fence_waits", fence_waits);
  sink.count("reads", reads);
  sink.count("read_bytes", read_bytes);
  sink.count("writes", writes);
  sink.count("write_bytes", write_bytes);
  sink.count("atomics", atomics);
  sink.count("remote_reads", remote_reads);
  sink.count("remote_writes", remote_writes);
  sink.count("remote_atomics", remote_atomics);
  sink.count("remote_accesses_refused", remote_accesses_refused);
}

}  // namespace spindrift::message
