// Settings that choose how bytes move, seen in the counters that the endpoints leave.

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "provider/node.h"

namespace spindrift::test {
namespace {

// Sends one long message between new endpoints, and sums their counters whose names end in `name`.
std::uint64_t counted_after_a_message(const std::string& name) {
  const std::filesystem::path folder = fmt::format("{}settings-{}", testing::TempDir(), getpid());
  setenv("FI_SPINDRIFT_STATS_DIR", folder.c_str(), 1);
  {
    const auto [left, right] = Pair();
    const Bytes sent = make_pattern(kMiB, 1);
    Bytes received(kMiB);
    must(fi_recv(right.endpoint, received.data(), kMiB, nullptr, 0, nullptr));
    must(fi_send(left.endpoint, sent.data(), kMiB, nullptr, 0, nullptr));
    right.next();
    left.next();
    EXPECT_TRUE(has_pattern(received, 1));
  }
  std::uint64_t total = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::ifstream text(file.path());
    std::uint64_t value = 0;
    for (std::string word; text >> word;) {
      if (word.ends_with(name + "\":") && text >> value) total += value;
    }
  }
  std::filesystem::remove_all(folder);
  return total;
}

TEST_F(Provider, SingleCopyCanBeTurnedOff) {
  EXPECT_GT(counted_after_a_message("single_copy_bytes"), 0U);
  setenv("FI_SPINDRIFT_SHM_SINGLE_COPY", "off", 1);
  EXPECT_EQ(counted_after_a_message("single_copy_bytes"), 0U);
}

TEST_F(Provider, PoolsAreInHugePagesOnRequest) {
  setenv("FI_SPINDRIFT_SHM", "off", 1);
  EXPECT_EQ(counted_after_a_message("huge_page_bytes"), 0U);
  setenv("FI_EFA_USE_HUGE_PAGE", "1", 1);
  EXPECT_GE(counted_after_a_message("huge_page_bytes"), 2 * kMiB);
}

}  // namespace
}  // namespace spindrift::test
