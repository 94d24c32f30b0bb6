#pragma once

#include <cstddef>
#include <cstdint>

#include "base/nanos.h"
#include "transport/config.h"

namespace spindrift::transport {

// Decides when a silent peer is pinged, and when it is given up. Silence is counted in reviews, not by the
// clock, which also runs while we ourselves are stopped.
class Liveness {
 public:
  struct Review {
    std::size_t pings = 0;  // on each rail
    bool timed_out = false;
    bool worth_a_notice = false;  // once
  };

  static Nanos review_interval_ns(const Config& config);

  void on_heard() {
    heard_ = true;
    refused_until_ = kNever;
  }
  // `awaited`: something cannot finish without the peer. `stalled`: many probes of data have gone unanswered.
  Review review(const Config& config, bool awaited, bool stalled, std::size_t active_peers);
  bool doubted() const { return doubted_; }

  // Its host says that nothing listens on its port. The peer still has time to contradict that.
  void on_refused(Nanos now, Nanos rtt_ns);
  Nanos refused_until() const { return refused_until_; }

  // When we close, the goodbye is repeated until the peer answers it.
  void begin_goodbye(Nanos now, Nanos rtt_ns, std::size_t active_peers);
  bool says_goodbye() const { return goodbye_interval_ns_ > 0; }
  Nanos goodbye_due_at() const { return goodbye_due_at_; }
  // False when it has been said often enough.
  bool repeat_goodbye(Nanos now);

 private:
  Nanos silent_ns_ = 0;
  Nanos refused_until_ = kNever;
  Nanos goodbye_due_at_ = kNever;
  Nanos goodbye_interval_ns_ = 0;
  std::uint8_t pings_ = 0;  // in the last review
  std::uint8_t goodbyes_ = 0;
  bool heard_ = false;    // since the last review
  bool doubted_ = false;  // something has waited for it since it was last heard
};

}  // namespace spindrift::transport
