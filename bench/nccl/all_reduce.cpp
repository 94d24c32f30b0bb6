// One rank of a ring all-reduce through the plugin, shaped as NCCL's Simple protocol shapes it: two channels,
// and chunks of two slices of 1 MiB. It checks every sum.
//
//   nccl_all_reduce FOLDER RANK RANKS LOOPS ROUNDS      a loop is 4 MiB for each rank
//
// It prints each round's bus bandwidth in Gb/s, then the CPU time of each thread, and then the plugin's log.

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "nccl/ring.h"

namespace spindrift::test {
namespace {

constexpr int kChannels = 2;
constexpr int kPatientRounds = INT32_MAX;  // NCCL's proxy yields, and never naps

void print_thread_times() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    double cpu_ns = 0;
    std::getline(std::ifstream(task.path() / "comm"), name);
    std::ifstream(task.path() / "schedstat") >> cpu_ns;
    std::printf("thread %s %.1f\n", name.c_str(), cpu_ns * 1e-6);
  }
}

void measure(const std::string& folder, int rank, int ranks, std::size_t loops, std::size_t rounds) {
  const auto net = Net::load();
  std::vector<Pipe> pipes;
  for (int channel = 0; channel < kChannels; ++channel) {
    const std::string path = folder + "/" + std::to_string(channel) + "-to-";
    pipes.push_back({true, channel % net->devices(), path + std::to_string((rank + 1) % ranks), kMiB});
    pipes.push_back({false, channel % net->devices(), path + std::to_string(rank), kMiB});
  }
  open_pipes(*net, pipes);
  const Ring ring{rank, ranks, pipes, kMiB / sizeof(std::uint32_t), 2};
  const Ring barrier{rank, ranks, pipes, 1, 1};
  std::vector<std::uint32_t> words(loops * ring.loop_words()), few(barrier.loop_words());
  const double bus_bits = 32.0 * static_cast<double>(words.size()) * 2 * (ranks - 1) / ranks;
  for (std::size_t round = 0; round < rounds; ++round) {
    fill_addends(ring, words, round);
    all_reduce(*net, barrier, few, kPatientRounds);
    const auto start = std::chrono::steady_clock::now();
    all_reduce(*net, ring, words, kPatientRounds);
    // A rank that stopped polling now would hold the others up, over a provider without a thread of its own.
    all_reduce(*net, barrier, few, kPatientRounds);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    check_sums(ring, words, round);
    std::printf("round %.3f\n", bus_bits / took.count() * 1e-9);
    std::fflush(stdout);
  }
  print_thread_times();
  close_pipes(*net, pipes);
}

}  // namespace
}  // namespace spindrift::test

int main(int count, char** arguments) {
  int status = 0;
  try {
    if (count != 6) throw std::runtime_error("usage: nccl_all_reduce FOLDER RANK RANKS LOOPS ROUNDS");
    spindrift::test::measure(arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]),
                             std::stoul(arguments[4]), std::stoul(arguments[5]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 1;
  }
  std::fputs(spindrift::test::take_net_log().c_str(), stdout);
  return status;
}
