#include "cli/bench/loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/random.h"
#include "io/clock.h"

namespace spindrift::cli::bench {
namespace {

// Calls `visit` with each piece of the buffer, and what belongs there.
template <typename Visit>
void walk_pattern(std::span<std::byte> buffer, std::uint64_t seed, Visit visit) {
  Random random(seed);
  for (std::size_t offset = 0; offset < buffer.size(); offset += sizeof(std::uint64_t)) {
    const std::uint64_t word = random.next();
    visit(&buffer[offset], &word, std::min(sizeof(word), buffer.size() - offset));
  }
}

void fill(std::span<std::byte> buffer, std::uint64_t seed) {
  walk_pattern(buffer, seed,
               [](void* piece, const void* word, std::size_t bytes) { std::memcpy(piece, word, bytes); });
}

void verify(std::span<std::byte> buffer, std::uint64_t seed) {
  walk_pattern(buffer, seed, [&](const std::byte* piece, const void* word, std::size_t bytes) {
    if (std::memcmp(piece, word, bytes) != 0)
      throw BenchError(
          fmt::format("WRONG DATA arrived, near byte {} of {}", piece - buffer.data(), buffer.size()));
  });
}

bool is_ping_pong(const RunSpec& run) { return run.operation == Operation::kSend && run.window == 0; }

void start_round(FabricEndpoint& endpoint, const RunSpec& run) {
  for (std::uint64_t count = std::max<std::uint64_t>(run.window, 1); count > 0; --count) {
    if (run.operation == Operation::kSend) endpoint.send(run.bytes);
    if (run.operation == Operation::kWrite) endpoint.write(run.bytes);
    if (run.operation == Operation::kRead) endpoint.read(run.bytes);
  }
  if (run.operation == Operation::kSend)
    is_ping_pong(run) ? endpoint.receive(run.bytes) : endpoint.receive_signal();
}

void answer_pings(FabricEndpoint& endpoint, const RunSpec& run) {
  endpoint.receive(run.bytes);
  endpoint.send_signal();
  for (std::uint64_t round = 0; round <= run.rounds; ++round) {
    endpoint.complete_all();
    endpoint.send(run.bytes);
    if (round < run.rounds) endpoint.receive(run.bytes);
  }
}

// Each signal confirms one window, and says that the receives for the next are posted.
void take_windows(FabricEndpoint& endpoint, const RunSpec& run) {
  for (std::uint64_t round = 0; round <= run.rounds; ++round) {
    for (std::uint64_t count = 0; count < run.window; ++count) endpoint.receive(run.bytes);
    endpoint.send_signal();
    endpoint.complete_all();
  }
  endpoint.send_signal();
}

}  // namespace

RunTiming initiate(FabricEndpoint& endpoint, const RunSpec& run) {
  fill(endpoint.source(run.bytes), run.seed);
  std::vector<Nanos> times_ns(run.rounds);
  endpoint.receive_signal();
  endpoint.complete_all();
  start_round(endpoint, run);
  endpoint.complete_all();

  const Nanos began_at = io::now();
  Nanos last_at = began_at;
  for (Nanos& time_ns : times_ns) {
    start_round(endpoint, run);
    endpoint.complete_all();
    const Nanos now = io::now();
    time_ns = now - std::exchange(last_at, now);
  }

  if (run.operation != Operation::kSend) endpoint.send_signal();
  endpoint.complete_all();
  endpoint.poll();
  if (is_ping_pong(run) || run.operation == Operation::kRead)
    verify(endpoint.destination(run.bytes), ~run.seed);

  RunTiming timing{last_at - began_at};
  std::ranges::sort(times_ns);
  for (std::size_t index = 0; index < kQuantiles.size(); ++index) {
    const double rank = std::ceil(kQuantiles[index] * static_cast<double>(times_ns.size()));
    timing.round_ns[index] = times_ns[static_cast<std::size_t>(std::max(rank, 1.0)) - 1];
  }
  return timing;
}

void respond(FabricEndpoint& endpoint, const RunSpec& run) {
  fill(endpoint.source(run.bytes), ~run.seed);
  if (run.operation == Operation::kSend) {
    is_ping_pong(run) ? answer_pings(endpoint, run) : take_windows(endpoint, run);
  } else {
    // Most providers serve RMA only while the target polls, as it does until the initiator has finished.
    endpoint.receive_signal();
    endpoint.send_signal();
  }
  endpoint.complete_all();
  endpoint.poll();
  if (run.operation != Operation::kRead) verify(endpoint.destination(run.bytes), run.seed);
}

}  // namespace spindrift::cli::bench
