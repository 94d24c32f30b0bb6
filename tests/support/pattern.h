#pragma once

// Payloads in which every byte depends on its position and on which message it belongs to, so that a
// misplaced, repeated or stale fragment shows.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/bytes.h"
#include "base/random.h"

namespace spindrift::test {

// Plain arithmetic, which is quick even in a test that is built without optimisation.
__attribute__((no_sanitize("address", "thread", "undefined"))) inline void fill_words(std::uint64_t* words,
                                                                                      std::size_t count,
                                                                                      std::uint64_t first) {
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t product = (first + index) * 0x9e3779b97f4a7c15;
    words[index] = product ^ (product >> 29);
  }
}

// Writes the bytes of message `sequence` that start at `offset`.
inline void fill_pattern(ByteSpan bytes, std::uint64_t sequence, std::uint64_t offset = 0) {
  const std::uint64_t seed = Random(sequence).next();
  std::array<std::uint64_t, 512> words;
  for (std::size_t done = 0; done < bytes.size();) {
    const std::uint64_t position = offset + done;
    const std::size_t skipped = position % 8;
    const std::size_t count = std::min(sizeof(words) - skipped, bytes.size() - done);
    fill_words(words.data(), (skipped + count + 7) / 8, seed + position / 8);
    std::memcpy(bytes.data() + done, reinterpret_cast<std::byte*>(words.data()) + skipped, count);
    done += count;
  }
}

inline std::vector<std::byte> make_pattern(std::size_t bytes, std::uint64_t sequence,
                                           std::uint64_t offset = 0) {
  std::vector<std::byte> made(bytes);
  fill_pattern(made, sequence, offset);
  return made;
}

// The index of the first byte that fill_pattern() would not have written; the size when there is none.
inline std::size_t first_mismatch(ByteView bytes, std::uint64_t sequence, std::uint64_t offset = 0) {
  for (std::size_t done = 0; done < bytes.size(); done += 64 * kKiB) {
    const ByteView part = bytes.subspan(done, std::min(64 * kKiB, bytes.size() - done));
    const std::vector<std::byte> expected = make_pattern(part.size(), sequence, offset + done);
    if (std::memcmp(part.data(), expected.data(), part.size()) == 0) continue;
    return done + (std::mismatch(part.begin(), part.end(), expected.begin()).first - part.begin());
  }
  return bytes.size();
}

inline bool has_pattern(ByteView bytes, std::uint64_t sequence, std::uint64_t offset = 0) {
  return first_mismatch(bytes, sequence, offset) == bytes.size();
}

}  // namespace spindrift::test
