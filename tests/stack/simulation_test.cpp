#include "stack/simulation.h"

#include <gtest/gtest.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace spindrift::test {
namespace {

// SPINDRIFT_SEEDS=FIRST-LAST runs other seeds. One seed alone is traced.
TEST(Simulation, EveryPromiseHolds) {
  std::uint64_t first = 1;
  std::uint64_t last = 300;
  const char* chosen = std::getenv("SPINDRIFT_SEEDS");
  if (chosen != nullptr) {
    char* end = nullptr;
    last = first = std::strtoull(chosen, &end, 10);
    if (*end == '-') last = std::strtoull(end + 1, &end, 10);
    ASSERT_TRUE(*end == '\0' && first > 0 && first <= last)
        << "SPINDRIFT_SEEDS is SEED or FIRST-LAST, from 1";
  }
  Tally tally;
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    // Beforehand, so that a crash or a hang names its seed too.
    std::fprintf(stderr, "seed %" PRIu64 "\r", seed);
    const std::string violation = simulate(seed, tally, first == last);
    if (!violation.empty()) ADD_FAILURE() << "SPINDRIFT_SEEDS=" << seed << " replays this: " << violation;
  }
  for (const auto& [name, count] : tally) {
    std::printf("%12" PRIu64 " %s\n", count, name.c_str());
    EXPECT_TRUE(count > 0 || chosen != nullptr) << "no seed got to this: " << name;
  }
}

TEST(Simulation, ASeedGivesTheSameRunAgain) {
  std::array<Tally, 2> tallies;
  for (Tally& tally : tallies) {
    for (std::uint64_t seed = 1; seed <= 10; ++seed) simulate(seed, tally);
  }
  EXPECT_TRUE(tallies[0] == tallies[1]);
}

}  // namespace
}  // namespace spindrift::test
