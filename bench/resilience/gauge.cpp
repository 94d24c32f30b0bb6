// Measurements through libfabric's public API, for the script beside this file.
//   gauge bandwidth|latency FOLDER RANK MESSAGES    two ranks; rank 0 prints Gb/s, or microseconds one way
//   gauge idle                                      the cost of a poll, and of a peer, beside idle peers

#include <algorithm>
#include <cstdio>

#include "faults/crowd.h"
#include "faults/inspection.h"
#include "faults/rendezvous.h"

namespace spindrift::test {
namespace {

template <typename Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void spin_for_entry(const Node& node) {
  fi_cq_tagged_entry entry{};
  post([&] { return fi_cq_read(node.queue, &entry, 1); });
}

// Rank 1 sends messages of 1 MiB, four at a time.
double stream_gbps(const Node& node, int rank, int messages) {
  constexpr int kAtOnce = 4;
  Bytes memory = make_pattern(kAtOnce * kMiB, rank);
  const double seconds = seconds_for([&] {
    for (int message = 0; message < messages + kAtOnce; ++message) {
      if (message >= kAtOnce) spin_for_entry(node);
      if (message >= messages) continue;
      std::byte* slot = &memory[message % kAtOnce * kMiB];
      must(rank == 0 ? fi_recv(node.endpoint, slot, kMiB, nullptr, 1, slot)
                     : fi_send(node.endpoint, slot, kMiB, nullptr, 0, slot));
    }
  });
  if (!has_pattern(memory, 1)) throw std::runtime_error("the data arrived damaged");
  return messages * 8e-9 * kMiB / seconds;
}

double one_way_us(const Node& node, int rank, int messages) {
  std::uint64_t ball = 0;
  const double seconds = seconds_for([&] {
    for (int message = 0; message < messages; ++message) {
      must(fi_recv(node.endpoint, &ball, sizeof ball, nullptr, 1 - rank, &ball));
      if (rank == 0) must(fi_inject(node.endpoint, &ball, sizeof ball, 1));
      spin_for_entry(node);
      if (rank == 1) must(fi_inject(node.endpoint, &ball, sizeof ball, 0));
    }
  });
  return seconds * 1e6 / messages / 2;
}

void measure_pair(const std::string& what, const std::string& folder, int rank, int messages) {
  const Node node;
  meet_ranks(node, folder, rank, 2);
  const auto measure = what == "bandwidth" ? stream_gbps : one_way_us;
  measure(node, rank, messages / 4);
  const double figure = measure(node, rank, messages);
  if (rank == 0) std::printf("%.3f\n", figure);
}

// The hosts take turns, since a machine's speed drifts.
void measure_idle_peers() {
  constexpr std::array<std::size_t, 3> kPeers = {0, 1000, 10'000};
  constexpr int kRounds = 31;
  constexpr int kPolls = 20'000;
  const Crowd crowd;
  const std::array<Node, kPeers.size()> hosts;
  std::array<std::int64_t, kPeers.size()> grown_bytes{};
  for (std::size_t host = 1; host < hosts.size(); ++host) {
    crowd.visit(hosts[host], 600, Crowd::Parting::kCloses);  // brings the pools to their size
    const std::int64_t before_bytes = heap_bytes();
    crowd.visit(hosts[host], kPeers[host], Crowd::Parting::kIdles);
    std::this_thread::sleep_for(std::chrono::seconds(3));
    grown_bytes[host] = heap_bytes() - before_bytes;
  }
  std::array<std::array<double, kRounds>, kPeers.size()> poll_ns{};
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t host = 0; host < hosts.size(); ++host) {
      poll_ns[host][round] = 1e9 / kPolls * seconds_for([&] {
                               for (int poll = 0; poll < kPolls; ++poll) hosts[host].idle();
                             });
    }
  }
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    std::ranges::sort(poll_ns[host]);
    std::printf("%6zu idle peers  %6.0f ns a poll  %.2fx  %4zu bytes a peer\n", kPeers[host],
                poll_ns[host][kRounds / 2], poll_ns[host][kRounds / 2] / poll_ns[0][kRounds / 2],
                grown_bytes[host] / std::max<std::size_t>(kPeers[host], 1));
  }
}

}  // namespace
}  // namespace spindrift::test

int main(int count, char** words) try {
  if (count == 5) {
    spindrift::test::measure_pair(words[1], words[2], std::stoi(words[3]), std::stoi(words[4]));
  } else if (count == 2 && words[1] == std::string_view("idle")) {
    spindrift::test::measure_idle_peers();
  } else {
    throw std::runtime_error("usage: gauge bandwidth|latency FOLDER RANK MESSAGES, or gauge idle");
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gauge: %s\n", error.what());
  return 1;
}
