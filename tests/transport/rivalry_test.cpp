#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "transport/congestion_window.h"

namespace spindrift::test {
namespace {

constexpr std::size_t kRivalPacketBytes = 8972;

// One link as a fluid, a round trip at a time: all that is in flight stands in its queue.
class SharedQueue {
 public:
  SharedQueue(std::size_t senders, double gbps, std::size_t buffer_bytes)
      : bytes_per_ns_(gbps / 8), buffer_bytes_(static_cast<double>(buffer_bytes)) {
    for (std::size_t count = 0; count < senders; ++count)
      senders_.emplace_back(config_).delay.add(kBaseNs, now_);
  }

  void start_tcp() { tcp_bytes_ = 0.7 * buffer_bytes_; }
  void stop_tcp() { tcp_bytes_ = 0; }
  void forget_delays() {
    for (Sender& sender : senders_) sender.delay = transport::DelayEstimator(kSecond);
  }
  void lengthen_route(Nanos by_ns) { detour_ns_ = by_ns; }
  void aim_at_one_receiver() {
    for (Sender& sender : senders_) sender.window.set_credit(config_.max_window_bytes, senders_.size());
  }
  Nanos base_ns() const { return senders_.front().delay.base_ns(); }

  struct Outcome {
    double our_share = 0;
    Nanos longest_rtt_ns = 0;
  };

  Outcome run_for(Nanos duration_ns) {
    Outcome outcome;
    for (const Nanos end = now_ + duration_ns; now_ < end;) {
      double ours = 0;
      for (const Sender& sender : senders_) ours += static_cast<double>(sender.window.limit_bytes());
      const double queued = ours + tcp_bytes_;
      const Nanos rtt_ns =
          kBaseNs + detour_ns_ + static_cast<Nanos>(std::min(queued, buffer_bytes_) / bytes_per_ns_);
      end_round(rtt_ns, queued > buffer_bytes_);
      outcome.our_share += ours / queued * static_cast<double>(rtt_ns) / static_cast<double>(duration_ns);
      outcome.longest_rtt_ns = std::max(outcome.longest_rtt_ns, rtt_ns);
    }
    return outcome;
  }

 private:
  static constexpr Nanos kBaseNs = 20 * kMicrosecond;

  struct Sender {
    explicit Sender(const transport::Config& config) : window(config, kRivalPacketBytes) {
      window.set_credit(config.max_window_bytes, 1);
    }

    transport::CongestionWindow window;
    transport::DelayEstimator delay{kBaseNs};
  };

  void end_round(Nanos rtt_ns, bool overflowed) {
    now_ += rtt_ns;
    if (tcp_bytes_ > 0) tcp_bytes_ = overflowed ? 0.7 * tcp_bytes_ : tcp_bytes_ + 0.53 * kRivalPacketBytes;
    for (Sender& sender : senders_) {
      for (int sample = 0; sample < 3; ++sample) {
        sender.delay.add(rtt_ns, now_);
        sender.window.note_sample(false);
      }
      sender.window.note_limited();
      sender.window.note_delivered(sender.window.limit_bytes());
      if (overflowed) sender.window.note_lost(kRivalPacketBytes, true, false);
      sender.window.end_round(now_, sender.delay);
    }
  }

  transport::Config config_;
  double bytes_per_ns_;
  double buffer_bytes_;
  double tcp_bytes_ = 0;
  Nanos detour_ns_ = 0;
  Nanos now_ = kSecond;
  std::deque<Sender> senders_;
};

TEST(Rivalry, NeitherWeNorATcpStarveInADeepBuffer) {
  for (const std::size_t buffer_bytes : {512 * kKiB, 2 * kMiB}) {
    SharedQueue link(1, 0.5, buffer_bytes);
    link.start_tcp();
    link.run_for(25 * kSecond);  // long enough to forget an empty queue
    EXPECT_NEAR(link.run_for(10 * kSecond).our_share, 0.5, 0.2) << buffer_bytes;
  }
}

TEST(Rivalry, OneThatNeverSawTheQueueEmptyGetsItsShareToo) {
  SharedQueue link(1, 0.5, 2 * kMiB);
  link.forget_delays();
  link.start_tcp();
  link.run_for(2 * kSecond);
  EXPECT_NEAR(link.run_for(5 * kSecond).our_share, 0.5, 0.22);
  EXPECT_NEAR(link.run_for(30 * kSecond).our_share, 0.5, 0.22);
}

TEST(Rivalry, TheQueueDrainsOnceTheTcpHasGone) {
  for (const std::size_t senders : {1, 2, 5}) {
    SharedQueue link(senders, 1, 2 * kMiB);
    link.start_tcp();
    EXPECT_GT(link.run_for(5 * kSecond).our_share, 0.3);
    link.stop_tcp();
    link.run_for(2500 * kMillisecond);
    EXPECT_LT(link.run_for(5 * kSecond).longest_rtt_ns, 3 * kMillisecond) << senders;
  }
}

TEST(Rivalry, AnIncastOnASlowLinkIsNotTakenForOne) {
  SharedQueue link(48, 0.25, 4 * kMiB);
  link.aim_at_one_receiver();
  link.run_for(kSecond);
  EXPECT_LT(link.run_for(5 * kSecond).longest_rtt_ns, 6 * kMillisecond);
}

TEST(Rivalry, ALongerRouteBecomesTheNewBase) {
  SharedQueue link(1, 10, 4 * kMiB);
  link.run_for(kSecond);
  link.lengthen_route(5 * kMillisecond);
  link.run_for(30 * kSecond);
  EXPECT_GE(link.base_ns(), 5 * kMillisecond);
}

TEST(Rivalry, FalseAlarmsOnASlowLinkBecomeRare) {
  SharedQueue link(4, 0.1, 2 * kMiB);
  link.run_for(20 * kSecond);
  int bloated_seconds = 0;
  for (int second = 0; second < 60; ++second)
    bloated_seconds += link.run_for(kSecond).longest_rtt_ns > 10 * kMillisecond ? 1 : 0;
  EXPECT_LT(bloated_seconds, 20);
}

TEST(Rivalry, OurOwnKindAreNotTakenForRivals) {
  SharedQueue link(8, 1, 4 * kMiB);
  link.run_for(100 * kMillisecond);
  EXPECT_LT(link.run_for(10 * kSecond).longest_rtt_ns, 3 * kMillisecond);
}

}  // namespace
}  // namespace spindrift::test
