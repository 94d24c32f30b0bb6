#include "transport/controller.h"

#include <gtest/gtest.h>

namespace spindrift::transport {
namespace {

constexpr std::size_t kPacketBytes = 9000;
constexpr Nanos kBaseNs = 20 * kMicrosecond;
constexpr Nanos kNsPerByte = 4;  // 2 Gb/s

// One controller at a link where others keep a fixed number of bytes queued, whatever it does.
struct SharedLink {
  // Returns the bytes that overflowed.
  std::size_t run_round() {
    const std::size_t sent = std::max(controller.window_bytes(), kPacketBytes);
    const std::size_t queued = std::min(sent, buffer_bytes - others_bytes);
    controller.on_sent(sent);
    controller.on_limited();
    controller.on_delivered(queued);
    for (std::size_t lost = queued; lost < sent; lost += kPacketBytes)
      controller.on_lost(kPacketBytes, true, false);
    const Nanos queue_ns = static_cast<Nanos>(others_bytes + queued - kPacketBytes) * kNsPerByte;
    now += kBaseNs + queue_ns;
    controller.end_round(now, {.base_ns = kBaseNs, .queue_ns = queue_ns, .typical_queue_ns = queue_ns});
    return sent - queued;
  }

  struct Averages {
    double window_bytes = 0;
    double loss = 0;
  };
  Averages run_for(Nanos duration_ns) {
    double sent = 0;
    double lost = 0;
    int rounds = 0;
    for (const Nanos end = now + duration_ns; now < end; ++rounds) {
      sent += static_cast<double>(controller.window_bytes());
      lost += static_cast<double>(run_round());
    }
    return {sent / rounds, lost / sent};
  }

  std::size_t buffer_bytes = 0;
  std::size_t others_bytes = 0;
  Config config;
  Controller controller{config, kPacketBytes};
  Nanos now = kSecond;
};

TEST(Controller, CompetesWithRivalsThatKeepAShallowBufferNearlyFullAndStopsWhenTheyGo) {
  SharedLink link{.buffer_bytes = 512 * kKiB};
  const double alone_bytes = link.run_for(kSecond).window_bytes;
  link.others_bytes = 340 * kKiB;
  link.run_for(2 * kSecond);
  const SharedLink::Averages competing = link.run_for(2 * kSecond);
  EXPECT_GT(competing.window_bytes, 120 * kKiB);
  EXPECT_LT(competing.loss, 0.01);
  link.others_bytes = 0;
  link.run_for(kSecond);
  EXPECT_LT(link.run_for(kSecond).window_bytes, 1.1 * alone_bytes);
}

TEST(Controller, DoesNotCompeteForAQueueThatIsNearItsTargetAndFarFromFull) {
  SharedLink link{.buffer_bytes = 2 * kMiB, .others_bytes = 340 * kKiB};
  link.run_for(kSecond);
  const SharedLink::Averages averages = link.run_for(5 * kSecond);
  EXPECT_LT(averages.window_bytes, 80 * kKiB);
  EXPECT_EQ(averages.loss, 0);
}

TEST(Controller, BacksOffFromOverflowsThatGoOnWhileItCompetes) {
  SharedLink link{.buffer_bytes = 2 * kMiB, .others_bytes = kMiB};
  EXPECT_GT(link.run_for(3 * kSecond).window_bytes, 512 * kKiB);
  link.others_bytes = 2 * kMiB - 128 * kKiB;
  link.run_for(500 * kMillisecond);
  EXPECT_LT(link.run_for(kSecond).loss, 0.05);
}

TEST(Controller, OneLongRoundDoesNotShutTheWindowForLong) {
  SharedLink link{.buffer_bytes = 2 * kMiB};
  const double usual_bytes = link.run_for(400 * kMillisecond).window_bytes;
  link.controller.on_limited();
  link.controller.on_sent(link.controller.window_bytes());
  link.controller.end_round(link.now += 100 * kMillisecond,
                            {.base_ns = kBaseNs, .queue_ns = 100 * kMillisecond});
  link.run_for(10 * kMillisecond);
  EXPECT_GT(link.run_for(10 * kMillisecond).window_bytes, 0.8 * usual_bytes);
}

TEST(Controller, OneThatSendsInStepsStopsCompetingToo) {
  SharedLink link{.buffer_bytes = 2 * kMiB, .others_bytes = kMiB};
  link.run_for(3 * kSecond);
  link.others_bytes = 0;
  for (int step = 0; step < 2000; ++step) {
    link.controller.on_resume(link.now += 100 * kMillisecond, 100 * kMillisecond, kBaseNs);
    link.run_round();
  }
  EXPECT_LT(link.controller.window_bytes(), 256 * kKiB);
}

TEST(Controller, LossesThatWereNoneLeaveNoTraceOfAPush) {
  SharedLink link{.buffer_bytes = 2 * kMiB, .others_bytes = 340 * kKiB};
  const double usual_bytes = link.run_for(kSecond).window_bytes;
  const Nanos end = link.now + kSecond;
  while (link.now < end && static_cast<double>(link.controller.window_bytes()) < 2.5 * usual_bytes)
    link.run_round();
  ASSERT_LT(link.now, end) << "it never pushed";
  for (int packet = 0; packet < 2; ++packet) link.controller.on_lost(kPacketBytes, true, false);
  link.run_round();
  link.controller.on_needless_repairs(2);
  EXPECT_LT(link.run_for(200 * kMillisecond).window_bytes, 1.5 * usual_bytes);
}

TEST(Controller, AWindowDoesNotGrowWhileOnlyTheBurstHasToCatchUp) {
  SharedLink link{.buffer_bytes = 512 * kKiB};
  link.run_for(100 * kMillisecond);
  const std::size_t window_bytes = link.controller.window_bytes();
  for (int round = 0; round < 12; ++round) {
    link.controller.on_sent(window_bytes / 4);
    link.controller.on_burst_limited();
    link.controller.end_round(link.now += kBaseNs, {.base_ns = kBaseNs});
  }
  EXPECT_LT(link.controller.window_bytes(), 3 * window_bytes);
}

}  // namespace
}  // namespace spindrift::transport
