#pragma once

// What a session says to its two agents, and they to it. Each line gets one answer, or `error TEXT`:
//
//   spindrift-bench 2 TOKEN measure|end   `ok`; only to a listener, first on each connection
//   open SETUP                            `card CARD`
//   meet CARD                             `ok`
//   run RUN                               `done TIMING`
//
// Reading any of them checks every field, and throws a BenchError.

#include <array>

#include "cli/bench/plan.h"

namespace spindrift::cli::bench {

inline constexpr const char* kGreeting = "spindrift-bench";
inline constexpr const char* kProtocolVersion = "2";

struct AgentSetup {
  std::string provider;
  bool needs_rma = false;
  bool shared_memory = true;
  std::uint64_t most_bytes = 0;
};

// An agent's open endpoint. Its names are printable.
struct EndpointCard {
  std::string address;  // bytes
  std::uint64_t key = 0;
  std::uint64_t base = 0;  // of its registered memory, as RMA names it
  std::string host;
  std::string provider;  // with any layer over it
  std::string domain;
  std::string libfabric;
};

// A round is one operation in a test of latency, and a window of them in a stream.
struct RunSpec {
  Operation operation = Operation::kSend;
  std::uint64_t bytes = 0;
  std::uint64_t window = 0;  // zero: latency
  std::uint64_t rounds = 0;
  std::uint64_t seed = 0;
  Nanos limit_ns = 0;
};

inline constexpr std::array kQuantiles{0.0, 0.5, 0.9, 0.99, 0.999, 1.0};

struct RunTiming {
  Nanos elapsed_ns = 0;
  std::array<Nanos, kQuantiles.size()> round_ns{};
};

Words to_words(const AgentSetup& setup);
Words to_words(const char* verb, const EndpointCard& card);
Words to_words(const RunSpec& run);
Words to_words(const RunTiming& timing);
Words error_words(std::string_view cause);

AgentSetup read_setup(const Words& words);
EndpointCard read_card(const char* verb, const Words& words);
RunSpec read_run(const Words& words, const AgentSetup& setup);
RunTiming read_timing(const Words& words);
// Throws the other end's error, if that is what they are.
void check_for_error(const Words& words);

}  // namespace spindrift::cli::bench
