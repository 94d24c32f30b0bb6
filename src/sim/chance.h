#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/random.h"

namespace spindrift::sim {

// Each use of chance has a sequence of its own, so that every transport meets the same traffic and faults.
enum class Purpose : std::uint8_t { kPlacement, kTraffic, kJitter, kFaults, kFabric, kStack };

inline std::uint64_t scramble(std::uint64_t value) { return Random(value).next(); }

inline Random random_for(Purpose purpose, std::uint64_t seed) {
  return Random(scramble(scramble(seed) + static_cast<std::uint64_t>(purpose)));
}

// From 0 up to, but not including, 1.
inline double uniform(Random& random) { return static_cast<double>(random.next() >> 11) * 0x1p-53; }

inline double exponential(Random& random, double mean) { return -mean * std::log(1 - uniform(random)); }

// The numbers below `count`. Unlike std::shuffle, it gives the same order with every library.
inline std::vector<std::uint32_t> shuffled(std::uint32_t count, Random& random) {
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::uint32_t left = count; left > 1; --left)
    std::swap(numbers[left - 1], numbers[random.below(left)]);
  return numbers;
}

template <typename Number>
constexpr double real(Number number) {
  return static_cast<double>(number);
}

}  // namespace spindrift::sim
