#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace spindrift::transport {

// Admits each nonce once. One that is far behind the highest is refused, which to its sender is a loss.
class ReplayWindow {
 public:
  // Every nonce below `end` counts as seen.
  explicit ReplayWindow(std::uint64_t end) : first_(end), end_(end) {}

  // One past the highest that was admitted.
  std::uint64_t end() const { return end_; }

  bool admit(std::uint64_t nonce) {
    if (nonce < first_ || nonce == UINT64_MAX || nonce / 64 + kWords <= end_ / 64) return false;
    if (nonce >= end_) {
      const std::uint64_t new_words = std::min<std::uint64_t>((nonce + 1) / 64 - end_ / 64, kWords);
      for (std::uint64_t step = 1; step <= new_words; ++step) seen_[(end_ / 64 + step) % kWords] = 0;
      end_ = nonce + 1;
    }
    std::uint64_t& word = seen_[nonce / 64 % kWords];
    const std::uint64_t bit = std::uint64_t{1} << nonce % 64;
    if ((word & bit) != 0) return false;
    word |= bit;
    return true;
  }

 private:
  static constexpr std::size_t kWords = 128;

  std::uint64_t first_;
  std::uint64_t end_;
  std::array<std::uint64_t, kWords> seen_{};  // circular, up to the word that holds `end_`
};

}  // namespace spindrift::transport
