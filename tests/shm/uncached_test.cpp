#include <gtest/gtest.h>

#include "shm/harness.h"
#include "shm/store_choice.h"
#include "shm/uncached_copy.h"

namespace spindrift::shm::test {
namespace {

TEST(Uncached, CopiesAreExactAtEveryAlignment) {
  const std::vector<std::byte> source = pattern(1, 300);
  for (std::size_t offset = 0; offset <= kLineBytes; ++offset) {
    for (std::size_t bytes = 0; bytes < 200; ++bytes) {
      const ByteView range = ByteView(source).subspan(bytes % 17, bytes);
      std::vector<std::byte> expected = pattern(2, 300), written = expected, read = expected;
      std::ranges::copy(range, &expected[offset]);
      write_uncached(&written[offset], range);
      read_uncached({&read[offset], bytes}, range.data());
      ASSERT_TRUE(written == expected && read == expected) << offset << " " << bytes;
    }
  }
}

class Stores : public testing::Test {
 protected:
  // Streams 1 GiB in steps that take these times. Returns the share of the time that went to uncached stores.
  double stream(Nanos cached_ns, Nanos uncached_ns) {
    const Nanos began_at = now;
    Nanos spent_uncached_ns = 0;
    for (int step = 0; step < 16'384; ++step) {
      now += choice.uncached() ? uncached_ns : cached_ns;
      spent_uncached_ns += choice.uncached() ? uncached_ns : 0;
      choice.advance(now, 64 * kKiB);
    }
    return static_cast<double>(spent_uncached_ns) / static_cast<double>(now - began_at);
  }

  StoreChoice choice;
  Nanos now = kSecond;
};

TEST_F(Stores, TheFasterKindGetsNearlyAllTheTimeAsTheEndsMove) {
  EXPECT_LT(stream(3'000, 5'000), 0.04);
  EXPECT_GT(stream(40'000, 5'000), 0.94);
  EXPECT_LT(stream(3'000, 5'000), 0.12);
}

TEST_F(Stores, NeitherAPauseNorAnInterruptionChangesTheChoice) {
  stream(3'000, 5'000);
  for (int pause = 0; pause < 50; ++pause) {
    choice.pause();
    now += kSecond;
    choice.advance(now, kMiB);
  }
  EXPECT_LT(stream(3'000, 5'000), 0.04);
  now += kSecond;
  EXPECT_LT(stream(3'000, 5'000), 0.04);
}

}  // namespace
}  // namespace spindrift::shm::test
