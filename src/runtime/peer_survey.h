#pragma once

#include <algorithm>

#include "base/histogram.h"
#include "runtime/stats_file.h"
#include "transport/transport.h"

namespace spindrift::runtime {

// How the active peers are doing now. It is taken in pieces, since the job waits while one is.
class PeerSurvey {
 public:
  // True when it has seen them all.
  bool advance(const transport::Transport& transport, Nanos now) {
    const std::size_t last_active = active_peers_ + kActivePeersPerPiece;
    const std::size_t last_id = std::min<std::size_t>(next_ + kIdsPerPiece, transport.peer_id_limit());
    for (; next_ < last_id && active_peers_ < last_active; ++next_) {
      if (const transport::ActivePeer* active = transport.active_peer(next_)) add(*active, now);
    }
    return next_ >= transport.peer_id_limit() || transport.active_peers() == 0;
  }

  void report(StatsFile& stats) const {
    stats.count("active_peers", active_peers_);
    stats.count("open_paths", open_paths_);
    stats.count("resting_paths", resting_paths_);
    stats.count("rails_down", rails_down_);
    if (rtts_ns_.total() > 0)
      stats.measure("rtt_us", static_cast<double>(std::min<Nanos>(rtts_ns_.quantile(0.5), worst_ns_)) / 1e3);
    if (worst_ns_ == 0) return;
    stats.text("slowest_peer", to_string(slowest_));
    stats.measure(slowest_is_silent_ ? "slowest_peer_silence_us" : "slowest_peer_rtt_us",
                  static_cast<double>(worst_ns_) / 1e3);
  }

 private:
  static constexpr std::size_t kIdsPerPiece = 1024;
  static constexpr std::size_t kActivePeersPerPiece = 64;

  void add(const transport::ActivePeer& active, Nanos now) {
    ++active_peers_;
    Nanos rtt_ns = 0;
    for (std::size_t index = 0; index < active.rails.size(); ++index) {
      if ((active.rails.working() >> index & 1) == 0) {
        ++rails_down_;
        continue;
      }
      transport::Rail& rail = active.rails[index];
      open_paths_ += rail.paths().open_paths();
      for (std::size_t path = 0; path < rail.paths().open_paths(); ++path)
        resting_paths_ += rail.paths().resting(static_cast<transport::Path>(path), now) ? 1 : 0;
      // Until it has answered, its round trip is only a guess.
      const Nanos measured_ns = rail.answered_at() != 0 ? rail.delay().median_ns() : 0;
      const Nanos silence_ns = rail.probes_in_a_row() > 0 ? now - rail.silent_since() : 0;
      rtt_ns = std::max(rtt_ns, measured_ns);
      if (std::max(measured_ns, silence_ns) <= worst_ns_) continue;
      worst_ns_ = std::max(measured_ns, silence_ns);
      slowest_is_silent_ = silence_ns > measured_ns;
      slowest_ = rail.route().destination;
    }
    if (rtt_ns > 0) rtts_ns_.add(rtt_ns);
  }

  link::PeerId next_ = 0;
  std::size_t active_peers_ = 0;
  std::size_t open_paths_ = 0;
  std::size_t resting_paths_ = 0;
  std::size_t rails_down_ = 0;
  Histogram rtts_ns_;  // one for each peer
  Locator slowest_;
  Nanos worst_ns_ = 0;
  bool slowest_is_silent_ = false;
};

}  // namespace spindrift::runtime
