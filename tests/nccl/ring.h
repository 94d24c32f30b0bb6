#pragma once

// A ring all-reduce of 32-bit words, in the order of NCCL's kernel. Inline, so that a benchmark optimises it.

#include <cstdint>
#include <cstring>
#include <functional>

#include "nccl/proxy.h"

namespace spindrift::test {

struct Ring {
  int rank;
  int ranks;
  std::span<Pipe> pipes;  // for each channel: one to the next rank, and one from the previous
  std::size_t slice_words;
  std::size_t slices;  // of a chunk

  // In one loop, each channel reduces a chunk for each rank.
  std::size_t loop_words() const { return pipes.size() / 2 * ranks * slices * slice_words; }
};

inline void add_words(std::uint32_t* __restrict sums, const std::byte* __restrict addends,
                      std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) {
    std::uint32_t addend = 0;
    std::memcpy(&addend, addends + at * sizeof addend, sizeof addend);
    sums[at] += addend;
  }
}

// `words` is a whole number of loops.
inline void all_reduce(Net& net, const Ring& ring, std::span<std::uint32_t> words, int patient_rounds = 10) {
  const std::size_t channels = ring.pipes.size() / 2, bytes = ring.slice_words * sizeof words[0];
  const std::size_t reducing_steps = (ring.ranks - 1) * ring.slices, loop_steps = 2 * reducing_steps;
  const std::size_t steps = words.size() / ring.loop_words() * loop_steps;
  std::vector<std::size_t> received(channels);
  std::vector<Flow> flows;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    // What is received in a step is sent a chunk later.
    const auto slice = [=, &ring](std::size_t step, std::size_t chunks_later) {
      const std::size_t back = step % loop_steps / ring.slices + chunks_later;
      const std::size_t chunk = channel * ring.ranks + (ring.rank + 2 * ring.ranks - back) % ring.ranks;
      return &words[step / loop_steps * ring.loop_words() +
                    (chunk * ring.slices + step % ring.slices) * ring.slice_words];
    };
    std::size_t& count = received[channel];
    const auto is_ready = [=, &count, &ring](std::size_t step) {
      return step < count + ring.slices && step / loop_steps * loop_steps <= count;
    };
    const auto fill = [=](std::size_t step, int /*tag*/, ByteSpan slot) {
      std::memcpy(slot.data(), slice(step, 0), bytes);
      return bytes;
    };
    const auto take = [=, &count, &ring](std::size_t step, int /*tag*/, ByteSpan message) {
      if (message.size() != bytes) throw std::runtime_error("all-reduce: a slice has the wrong size");
      if (step % loop_steps < reducing_steps)
        add_words(slice(step, 1), message.data(), ring.slice_words);
      else
        std::memcpy(slice(step, 1), message.data(), bytes);
      return ++count;
    };
    flows.push_back({&ring.pipes[2 * channel], steps, is_ready, fill});
    flows.push_back({&ring.pipes[2 * channel + 1], steps, nullptr, take});
  }
  run_flows(net, flows, patient_rounds);
}

// A rank's word is a multiple of this, so that the sum is known without a loop over the ranks.
inline std::uint32_t ring_term(std::size_t position, std::size_t round) {
  const auto mixed =
      static_cast<std::uint32_t>(position + 1) * 0x9e37'79b1U + static_cast<std::uint32_t>(round);
  return mixed ^ mixed >> 15;
}

inline void fill_addends(const Ring& ring, std::span<std::uint32_t> words, std::size_t round) {
  for (std::size_t at = 0; at < words.size(); ++at) words[at] = ring_term(at, round) * (2 * ring.rank + 1);
}

inline void check_sums(const Ring& ring, std::span<const std::uint32_t> words, std::size_t round) {
  std::uint32_t differences = 0;
  for (std::size_t at = 0; at < words.size(); ++at)
    differences |= words[at] ^ ring_term(at, round) * ring.ranks * ring.ranks;
  if (differences != 0) throw std::runtime_error("all-reduce: a wrong sum");
}

}  // namespace spindrift::test
