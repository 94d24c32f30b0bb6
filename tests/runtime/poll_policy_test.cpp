#include "runtime/poll_policy.h"

#include <gtest/gtest.h>

namespace spindrift::runtime::poll_policy {
namespace {

TEST(Takeover, WaitsLongerWhileNobodyNeedsTheThreadAndNotOnceSomebodyDoes) {
  Takeover takeover;
  const Nanos first_ns = takeover.delay_ns();
  EXPECT_LT(first_ns, kMillisecond);
  for (int step = 0; step < 10; ++step) takeover.on_thread_relieved();
  EXPECT_GT(takeover.delay_ns(), 3 * kMillisecond);
  EXPECT_LT(takeover.delay_ns(), 4 * kMillisecond);
  takeover.on_thread_needed();
  takeover.on_thread_relieved();
  EXPECT_EQ(takeover.delay_ns(), first_ns);
}

TEST(Takeover, ACallerThatKeepsPollingSetsFewAlarmsAndNoneRings) {
  for (const Nanos gap_ns : {kMicrosecond, 50 * kMicrosecond, 400 * kMicrosecond}) {
    Takeover takeover;
    Nanos alarm_at = kSecond + takeover.delay_ns();
    int alarms = 0;
    for (Nanos now = kSecond; now < kSecond + 100 * kMillisecond; now += gap_ns) {
      ASSERT_LT(now, alarm_at) << gap_ns;
      if (!takeover.must_put_off(now, alarm_at)) continue;
      alarm_at = now + takeover.delay_ns();
      ++alarms;
    }
    EXPECT_LE(alarms, 250) << gap_ns;
  }
}

TEST(Takeover, ACallerThatNeverPausesSetsFewerAlarmsAsItGoesOn) {
  Takeover takeover;
  const Nanos first_ns = takeover.delay_ns();
  for (Nanos now = kSecond, alarm_at = now; now < 2 * kSecond; now += 10 * kMicrosecond) {
    if (takeover.must_put_off(now, alarm_at)) alarm_at = now + takeover.delay_ns();
  }
  EXPECT_GT(takeover.delay_ns(), 3 * first_ns);
  takeover.on_thread_needed();
  EXPECT_EQ(takeover.delay_ns(), first_ns);
}

TEST(Yielding, NotBeforeAnAnswerCouldHaveComeAndAlwaysInTheEnd) {
  for (const Nanos rtt_ns : {Nanos{0}, 500 * kMicrosecond, kSecond}) {
    Yielding yielding;
    Nanos now = 0;
    while (!yielding.on_poll(false) || !yielding.should_yield(now, rtt_ns)) now += 300;
    EXPECT_GE(now, std::min(rtt_ns, kMillisecond));
    EXPECT_LT(now, std::min(50 * kMicrosecond + 3 * rtt_ns, 3 * kMillisecond));
  }
}

TEST(Yielding, NeverWhileThereAreCompletions) {
  Yielding yielding;
  for (int poll = 0; poll < 10'000; ++poll) ASSERT_FALSE(yielding.on_poll(poll % 20 == 0));
}

TEST(KernelPolls, AQuietNetworkIsPolledSeldomButNeverForgotten) {
  KernelPolls polls;
  Nanos polled_at = 0;
  int count = 0;
  for (Nanos now = kSecond; now < kSecond + 10 * kMillisecond; now += 50) {
    if (polls.skip_untimed() || polls.quiet_enough(now, 0, polled_at)) continue;
    EXPECT_TRUE(polled_at == 0 || now - polled_at < 40 * kMicrosecond);
    polled_at = now;
    ++count;
  }
  EXPECT_LT(count, 400);
  EXPECT_FALSE(polls.quiet_enough(polled_at + 1, polled_at, polled_at)) << "it has just been used";
}

}  // namespace
}  // namespace spindrift::runtime::poll_policy
