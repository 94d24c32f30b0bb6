// One rank of a job in which all send to all at once, round after round, and every byte is checked.
// Usage: exchange FOLDER RANK RANKS BYTES MESSAGES QUEUE_SIZE [fork]
// It prints "started" after the first round, and ends once FOLDER/stop exists.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <deque>
#include <optional>

#include "faults/rendezvous.h"

namespace spindrift::test {
namespace {

struct Plan {
  std::string folder;
  int rank;
  int ranks;
  std::size_t bytes;  // of the first message to each peer in a round; the others are shorter
  int messages;
  std::size_t queue_size;
  bool forks;
};

class Rank {
 public:
  explicit Rank(const Plan& plan) : plan_(plan), node_({.queue_size = plan.queue_size}) {
    meet_ranks(node_, plan.folder, plan.rank, plan.ranks);
  }

  // False when any rank has seen the stop file, which all then know.
  bool run_round(std::uint64_t round) {
    stopping_ = access((plan_.folder + "/stop").c_str(), F_OK) == 0;
    const std::uint64_t stop_flag = stopping_ ? 1 : 0;
    for (int message = 0; message < plan_.messages; ++message) {
      const std::size_t bytes = plan_.bytes >> message % 16;
      for (int step = 1; step < plan_.ranks; ++step) {
        const int peer = (plan_.rank + step) % plan_.ranks;
        Transfer& out = open(make_pattern(bytes, sequence_of(round, message, plan_.rank, peer)), {});
        start([&] {
          return fi_senddata(node_.endpoint, out.bytes.data(), bytes, nullptr, stop_flag, peer, &out);
        });
        Transfer& in = open(Bytes(bytes), sequence_of(round, message, peer, plan_.rank));
        start([&] { return fi_recv(node_.endpoint, in.bytes.data(), bytes, nullptr, peer, &in); });
      }
    }
    if (plan_.forks) run_children();
    while (unfinished_ > 0) take_entry(kPatienceMs);
    transfers_.clear();
    return !stopping_;
  }

 private:
  struct Transfer {
    Bytes bytes;
    std::optional<std::uint64_t> expected;
  };

  static std::uint64_t sequence_of(std::uint64_t round, int message, int from, int to) {
    return round << 32 | message << 16 | from << 8 | to;
  }

  Transfer& open(Bytes bytes, std::optional<std::uint64_t> expected) {
    ++unfinished_;
    return transfers_.emplace_back(Transfer{std::move(bytes), expected});
  }

  template <typename Call>
  void start(const Call& call) {
    post([&] {
      const ssize_t result = call();
      if (result == -FI_EAGAIN) take_entry(0);
      return result;
    });
  }

  void take_entry(int timeout_ms) {
    fi_cq_tagged_entry entry{};
    const ssize_t read = fi_cq_sread(node_.queue, &entry, 1, nullptr, timeout_ms);
    if (read == -FI_EAGAIN && timeout_ms == 0) return;
    if (read == -FI_EAVAIL) {
      const fi_cq_err_entry error = node_.next_error();
      throw std::runtime_error(fi_cq_strerror(node_.queue, error.prov_errno, error.err_data, nullptr, 0));
    }
    must(read);
    --unfinished_;
    const auto& [bytes, expected] = *static_cast<Transfer*>(entry.op_context);
    if (!expected) return;
    if (entry.len != bytes.size() || !has_pattern(bytes, *expected))
      throw std::runtime_error("a message arrived damaged or out of order");
    stopping_ |= entry.data != 0;
  }

  // The forked one spoils its copies of the buffers in flight, and runs the exit handlers.
  void run_children() {
    const pid_t child = fork();
    if (child == 0) {
      for (Transfer& transfer : transfers_) std::ranges::fill(transfer.bytes, std::byte{0xee});
      std::exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0 || std::system("true") != 0) throw std::runtime_error("a child failed");
  }

  Plan plan_;
  std::deque<Transfer> transfers_;
  Node node_;
  int unfinished_ = 0;
  bool stopping_ = false;
};

void run_rank(const Plan& plan) {
  Rank rank(plan);
  std::chrono::duration<double> longest{};
  std::uint64_t rounds = 0;
  for (bool more = true; more;) {
    const auto start = std::chrono::steady_clock::now();
    more = rank.run_round(rounds);
    longest = std::max<decltype(longest)>(longest, std::chrono::steady_clock::now() - start);
    if (++rounds == 1) std::puts("started");
    std::fflush(stdout);
  }
  std::printf("verified %lu rounds\nlongest_round_s %.3f\n", rounds, longest.count());
}

}  // namespace
}  // namespace spindrift::test

int main(int count, char** words) try {
  if (count < 7)
    throw std::runtime_error("usage: exchange FOLDER RANK RANKS BYTES MESSAGES QUEUE_SIZE [fork]");
  spindrift::test::run_rank({.folder = words[1],
                             .rank = std::stoi(words[2]),
                             .ranks = std::stoi(words[3]),
                             .bytes = std::stoul(words[4]),
                             .messages = std::stoi(words[5]),
                             .queue_size = std::stoul(words[6]),
                             .forks = count > 7});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "exchange: %s\n", error.what());
  return 1;
}
