#include "transport/counters.h"

#include <algorithm>

namespace spindrift::transport {

void Counters::report(CounterSink& sink) const {
  sink.count("packets_sent", packets_sent);
  sink.count("packets_received", packets_received);
  sink.count("bytes_sent", bytes_sent);
  sink.count("bytes_received", bytes_received);
  sink.count("lone_acks_sent", lone_acks_sent);
  sink.count("repairs", repairs);
  sink.count("tail_probes", tail_probes);
  sink.count("spurious_repairs", spurious_repairs);
  sink.count("duplicates", duplicates);
  sink.count("out_of_order_packets", out_of_order_packets);
  sink.count("marked_packets", marked_packets);
  sink.count("malformed_packets", malformed_packets);
  sink.count("malformed_records", malformed_records);
  sink.count("stray_packets", stray_packets);
  sink.count("corrupt_packets", corrupt_packets);
  sink.count("replayed_packets", replayed_packets);
  sink.count("challenges", challenges);
  sink.count("keepalives", keepalives);
  sink.count("packet_size_reductions", packet_size_reductions);
  sink.count("rail_failures", rail_failures);
  sink.count("peers", peers);
  sink.count("peers_timed_out", peers_timed_out);
  sink.count("path_rests", path_rests);
  sink.count("paths_used", packets_by_path.size() - std::ranges::count(packets_by_path, 0));
  sink.series("packets_by_path", packets_by_path);
  sink.series("bytes_by_rail", bytes_by_rail);
  sink.measure("rtt_min_us", static_cast<double>(rtt_ns.least()) / 1e3);
  sink.measure("rtt_p50_us", static_cast<double>(rtt_ns.quantile(0.5)) / 1e3);
  sink.measure("rtt_p99_us", static_cast<double>(rtt_ns.quantile(0.99)) / 1e3);
}

}  // namespace spindrift::transport
