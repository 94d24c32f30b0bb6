#include <gtest/gtest.h>

#include <deque>

#include "base/address.h"
#include "base/crc32c.h"
#include "base/histogram.h"
#include "base/ring.h"
#include "base/timer_heap.h"
#include "support/pattern.h"

namespace spindrift {
namespace {

TEST(Ring, KeepsItsOrderThroughWrapsAndGrowth) {
  Ring<int> ring;
  std::deque<int> model;
  Random random(1);
  for (int step = 0; step < 5000; ++step) {
    if (model.empty() || random.chance(0.55)) {
      model.push_back(ring.push_back(step));
    } else {
      ASSERT_EQ(ring.pop_front(), model.front());
      model.pop_front();
    }
  }
  ASSERT_EQ(ring.size(), model.size());
  for (std::size_t index = 0; index < model.size(); ++index) EXPECT_EQ(ring[index], model[index]);
}

TEST(TimerHeap, YieldsTheEarliestAndNeverPutsOneOff) {
  struct Alarm : Timer {
    Nanos expected_at = kNever;
  };
  std::array<Alarm, 50> alarms;
  TimerHeap<Alarm> heap;
  Random random(2);
  for (int step = 0; step < 5000; ++step) {
    Alarm& alarm = alarms[random.below(50)];
    const Nanos time = random.below(1000);
    const Nanos earliest = std::ranges::min_element(alarms, {}, &Alarm::expected_at)->expected_at;
    ASSERT_EQ(heap.next_due_at(), earliest);
    if (step % 5 == 0) {
      heap.cancel(alarm);
      alarm.expected_at = kNever;
    } else if (step % 5 > 1) {
      heap.wake_by(alarm, time);
      alarm.expected_at = std::min(alarm.expected_at, time);
    } else if (Alarm* due = heap.pop_due(time)) {
      ASSERT_TRUE(std::exchange(due->expected_at, kNever) == earliest && earliest <= time);
    } else {
      ASSERT_GT(earliest, time);
    }
  }
}

TEST(Histogram, QuantilesAreRightWithinSevenPercent) {
  Histogram histogram;
  for (std::uint64_t value = 1; value <= 100'000; ++value) histogram.add(value);
  for (const double fraction : {0.01, 0.5, 0.99}) {
    EXPECT_NEAR(static_cast<double>(histogram.quantile(fraction)), fraction * 1e5, fraction * 7e3);
  }
  EXPECT_EQ(histogram.least(), 1U);
}

TEST(Crc32c, HasTheStandardCheckValueWithOrWithoutTheInstruction) {
  EXPECT_EQ(crc32c(std::as_bytes(std::span(std::string_view("123456789")))), 0xe3069283U);
  for (std::size_t bytes = 0; bytes < 70; ++bytes) {
    EXPECT_EQ(crc32c(test::make_pattern(bytes, bytes)), crc32c_by_table(test::make_pattern(bytes, bytes)));
  }
}

TEST(Locators, HoldEightIpv4OrTwoIpv6HostsOfOnePort) {
  for (const auto& [type, most] : {std::pair(Locator::Type::kIpv4, 8), std::pair(Locator::Type::kIpv6, 2)}) {
    Locators locators;
    for (std::uint8_t index = 0; index < 10; ++index) {
      const Locator locator{.type = type, .port = 7, .host = {1, 2, 3, index}};
      EXPECT_EQ(locators.add(locator), index < most);
      EXPECT_EQ(locators[index], index < most ? locator : Locator());
      EXPECT_FALSE(locators.add({.type = type, .port = 8}));
    }
  }
}

}  // namespace
}  // namespace spindrift
