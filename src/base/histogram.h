#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace spindrift {

// Counts values in buckets an eighth of an octave wide, so that a quantile is right within 7%.
class Histogram {
 public:
  void add(std::uint64_t value) {
    ++counts_[bucket_of(std::min(value, kLargest))];
    ++total_;
    least_ = std::min(least_, value);
  }

  std::uint64_t total() const { return total_; }
  std::uint64_t least() const { return total_ == 0 ? 0 : least_; }

  std::uint64_t quantile(double fraction) const {
    const auto rank = static_cast<std::uint64_t>(fraction * static_cast<double>(total_));
    std::uint64_t seen = 0;
    for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) {
      seen += counts_[bucket];
      if (seen > rank || seen == total_)
        return std::max(least(), (start_of(bucket) + start_of(bucket + 1)) / 2);
    }
    return 0;
  }

 private:
  static constexpr std::uint64_t kLargest = (std::uint64_t{1} << 34) - 1;

  static std::size_t bucket_of(std::uint64_t value) {
    const std::size_t shift = std::bit_width(value >> 4);
    return 8 * shift + (value >> shift);
  }

  static std::uint64_t start_of(std::size_t bucket) {
    return bucket < 16 ? bucket : (8 + bucket % 8) << (bucket / 8 - 1);
  }

  std::array<std::uint64_t, 256> counts_{};
  std::uint64_t total_ = 0;
  std::uint64_t least_ = UINT64_MAX;
};

}  // namespace spindrift
