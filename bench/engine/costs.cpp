// What the engine costs without the kernel, both ends together: for a packet, and for a match in a long
// queue.

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <new>

#include "pair.h"

namespace {
std::uint64_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  ++allocations;
  void* block = nullptr;
  if (posix_memalign(&block, std::max(static_cast<std::size_t>(alignment), sizeof(void*)), bytes) == 0)
    return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

namespace spindrift::bench {
namespace {

// Times `step` once the pools have grown.
template <typename Step>
void measure(benchmark::State& state, Pair& pair, const Step& step) {
  for (int warm_up = 0; warm_up < 2000; ++warm_up) step();
  const std::uint64_t allocations_before = allocations;
  const std::uint64_t packets_before = pair.packets();
  for ([[maybe_unused]] auto iteration : state) step();
  const auto allocated = static_cast<double>(allocations - allocations_before);
  const auto packets = static_cast<double>(pair.packets() - packets_before);
  state.counters["allocations"] = allocated;
  state.counters["packet"] = {packets, benchmark::Counter::kIsRate | benchmark::Counter::kInvert};
  if (pair.failed()) state.SkipWithError("an operation failed");
}

void transfer(benchmark::State& state) {
  Pair pair(static_cast<std::uint16_t>(state.range(1) - 28));
  const auto bytes = static_cast<std::size_t>(state.range(0));
  std::vector<std::uint8_t> sent(bytes);
  std::vector<std::uint8_t> received(bytes);
  for (std::size_t index = 0; index < bytes; ++index) sent[index] = static_cast<std::uint8_t>(index % 251);
  measure(state, pair, [&] {
    ++sent.back();
    pair.receiver.receive({received.data(), bytes}, 0);
    pair.sender.send({sent.data(), bytes}, 0);
    pair.finish();
  });
  if (received != sent) state.SkipWithError("wrong bytes arrived");
}

// Each message carries its tag. The match is always the newest entry, which a plain list would reach last.
void match(benchmark::State& state, bool posted) {
  Pair pair(1472);
  const auto waiting = static_cast<std::uint64_t>(state.range(0));
  std::uint64_t tag = 0;
  std::uint64_t received = 0;
  const auto send = [&] { pair.sender.send({&tag, sizeof(tag)}, tag); };
  const auto receive = [&] { pair.receiver.receive({&received, sizeof(received)}, tag); };
  for (; tag < waiting; ++tag) {
    posted ? receive() : send();
    pair.exchange();
  }
  measure(state, pair, [&] {
    ++tag;
    if (posted) receive();
    send();
    pair.exchange();
    if (!posted) receive();
    pair.finish(posted ? waiting : 0);
  });
  if (received != tag) state.SkipWithError("the wrong message matched");
}

BENCHMARK(transfer)
    ->ArgNames({"bytes", "mtu"})
    ->Args({8, 1500})
    ->Args({1 << 18, 1500})
    ->Args({1 << 18, 9000});
BENCHMARK_CAPTURE(match, posted, true)->RangeMultiplier(10)->Range(10, 100'000);
BENCHMARK_CAPTURE(match, unexpected, false)->RangeMultiplier(10)->Range(10, 100'000);

}  // namespace
}  // namespace spindrift::bench
