#include <gtest/gtest.h>

#include "shm/harness.h"
#include "shm/uncached_copy.h"

namespace spindrift::shm::test {
namespace {

// A writer that has seen its reader keep up, and has begun a long loan.
class WhileBothPoll : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = 4 * kMiB + 5;
  static inline Nanos time_ns = kSecond;
  static inline Nanos tick_ns = 0;  // passes after each reading of the clock

  void SetUp() override {
    if (!cross_memory_attach_works()) GTEST_SKIP() << "this system forbids cross-memory attach";
    const link::PeerId peer = writer.connect(reader.address);
    writer.lend(peer, 1, 100);
    settle({&writer, &reader});
    loan = &writer.lend(peer, 2, kBytes, 3);
  }

  // The reader alone, since it needs the writer no more.
  void expect_the_rest_to_be_offered() {
    settle({&reader});
    EXPECT_TRUE(reader.intact(2));
    EXPECT_GT(reader.counter("single_copy_bytes"), kBytes - kSegmentBytes);
    EXPECT_LT(reader.counter("single_copy_bytes"), kBytes);
    settle({&writer});
    EXPECT_TRUE(loan->delivered && loan->returns == 1);
  }

  Node writer{new_address(), true, [] { return std::exchange(time_ns, time_ns + tick_ns); }};
  Node reader;
  TestLoan* loan = nullptr;
};

TEST_F(WhileBothPoll, ALongLoanGoesThroughTheRing) {
  settle({&writer, &reader});
  EXPECT_TRUE(reader.intact(2) && loan->delivered);
  EXPECT_EQ(reader.counter("single_copy_bytes"), 0U);
  EXPECT_EQ(reader.counter("uncached_bytes") > 0, kHasUncachedStores);
  EXPECT_LT(reader.counter("uncached_bytes"), kBytes - kSegmentBytes);
}

TEST_F(WhileBothPoll, TimeSpentOnLendingIsNoAbsence) {
  tick_ns = 15 * kMicrosecond;
  for (std::uint32_t id = 3; id < 6; ++id) writer.lend(writer.id_of(reader.address), id, kBytes);
  tick_ns = 0;
  settle({&writer, &reader});
  EXPECT_TRUE(reader.intact(2) && reader.intact(5));
  EXPECT_EQ(reader.counter("single_copy_bytes"), 0U);
}

TEST_F(WhileBothPoll, AWriterThatPollsSeldomOffersTheRest) {
  time_ns += kMillisecond;
  writer.step();
  expect_the_rest_to_be_offered();
}

TEST_F(WhileBothPoll, AWriterThatGoesToSleepOffersTheRest) {
  writer.carrier->prepare_to_sleep();
  expect_the_rest_to_be_offered();
}

TEST_F(WhileBothPoll, AReaderThatStopsIsOfferedTheRest) {
  for (int poll = 0; poll < 100; ++poll) {
    time_ns += 10 * kMicrosecond;
    writer.step();
  }
  expect_the_rest_to_be_offered();
}

}  // namespace
}  // namespace spindrift::shm::test
