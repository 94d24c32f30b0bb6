// Threads make random calls on shared objects. Every operation must end once, with the right result.
// SPINDRIFT_STRESS_SEED and SPINDRIFT_STRESS_STEPS choose other and longer runs.

#include <atomic>
#include <cstdio>
#include <future>
#include <thread>

#include "faults/steps.h"

namespace spindrift::test {
namespace {

constexpr std::uint64_t kWorkers = 4;
constexpr std::uint64_t kSumKey = 1;
constexpr fi_addr_t kOther = 0;

std::uint64_t number_from(const char* variable, std::uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoull(text);
}

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "stress: %s\n", otherwise);
  std::abort();  // other threads may be waiting for this one
}

// The context of an operation. Whichever thread reads its entry fills it in.
struct Outcome {
  static constexpr int kOpen = -1;
  std::atomic<int> error = kOpen;
};

struct Arena {
  Pair pair{{.counted = FI_SEND | FI_RECV}};
  std::atomic<std::uint64_t> additions = 0;
  std::atomic<std::uint64_t> steps = 0;
};

class Worker {
 public:
  Worker(Arena& arena, std::uint64_t number, std::uint64_t seed)
      : arena_(arena), random_(seed * kWorkers + number), serial_((number + 1) << 32) {}

  void step() {
    static constexpr std::array kActions = {
        &Worker::message,        &Worker::message, &Worker::race_a_cancel, &Worker::peek_and_claim,
        &Worker::write_and_read, &Worker::add,     &Worker::touch_objects, &Worker::short_life};
    const bool leftward = coin();
    here_ = leftward ? &arena_.pair.right : &arena_.pair.left;
    there_ = leftward ? &arena_.pair.left : &arena_.pair.right;
    const std::uint32_t bytes = random_.below(2U << random_.below(18));
    sent_ = make_pattern(bytes, ++serial_);
    received_.assign(bytes, std::byte());
    (this->*kActions[random_.below(kActions.size())])();
    ++arena_.steps;
  }

 private:
  bool coin() { return random_.below(2) == 0; }

  void read_a_queue() {
    fid_cq* queue = (coin() ? here_ : there_)->queue;
    std::array<fi_cq_tagged_entry, 4> entries{};
    const std::size_t room = 1 + random_.below(entries.size());
    const ssize_t count = random_.below(16) == 0 ? fi_cq_sread(queue, entries.data(), room, nullptr, 1)
                                                 : fi_cq_read(queue, entries.data(), room);
    const auto settle = [](void* context, int error) {
      require(static_cast<Outcome*>(context)->error.exchange(error) == Outcome::kOpen, "a second entry");
    };
    for (ssize_t index = 0; index < count; ++index) settle(entries[index].op_context, 0);
    fi_cq_err_entry failure{};
    if (count == -FI_EAVAIL && fi_cq_readerr(queue, &failure, 0) == 1)
      settle(failure.op_context, failure.err);
    if (count <= 0) std::this_thread::yield();
  }

  int await(Outcome& outcome) {
    while (outcome.error == Outcome::kOpen) read_a_queue();
    return outcome.error.exchange(Outcome::kOpen);
  }

  void start_send(fid_ep& endpoint, fi_addr_t peer) {
    static constexpr std::array kLevels = {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE};
    send_with(endpoint, peer, sent_, serial_, kLevels[random_.below(kLevels.size())], &outgoing_);
  }

  void start_receive(fi_addr_t source, std::uint64_t flags = 0) {
    const iovec piece{received_.data(), received_.size()};
    const fi_msg_tagged call{
        .msg_iov = &piece, .iov_count = 1, .addr = source, .tag = serial_, .context = &incoming_};
    post([&] { return fi_trecvmsg(there_->endpoint, &call, flags); });
  }

  void finish_send() { require(await(outgoing_) == 0 && received_ == sent_, "a message went wrong"); }

  void message() {
    const bool expected = coin();
    if (!expected) start_send(*here_->endpoint, kOther);
    start_receive(coin() ? kOther : FI_ADDR_UNSPEC);
    if (expected) start_send(*here_->endpoint, kOther);
    require(await(incoming_) == 0, "a receive failed");
    finish_send();
  }

  void race_a_cancel() {
    start_receive(kOther);
    start_send(*here_->endpoint, kOther);
    if (coin()) read_a_queue();
    must(fi_cancel(&there_->endpoint->fid, &incoming_));
    int error = await(incoming_);
    if (error == FI_ECANCELED) {
      start_receive(kOther);
      error = await(incoming_);
    }
    require(error == 0, "a receive failed after a cancel");
    finish_send();
  }

  void peek_and_claim() {
    start_send(*here_->endpoint, kOther);
    do {
      start_receive(kOther, FI_PEEK | FI_CLAIM);
    } while (await(incoming_) == FI_ENOMSG);
    start_receive(kOther, FI_CLAIM);
    require(await(incoming_) == 0, "a claim failed");
    finish_send();
  }

  // The region may be closed under the read, which must then fail or be whole.
  void write_and_read() {
    const std::size_t bytes = sent_.size();
    Bytes memory(bytes);
    fid_mr* region = nullptr;
    must(fi_mr_reg(there_->domain, memory.data(), bytes, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, serial_, 0,
                   &region, nullptr));
    fid_ep* endpoint = here_->endpoint;
    post([&] { return fi_write(endpoint, sent_.data(), bytes, nullptr, kOther, 0, serial_, &outgoing_); });
    require(await(outgoing_) == 0, "a write failed");
    post([&] { return fi_read(endpoint, received_.data(), bytes, nullptr, kOther, 0, serial_, &incoming_); });
    for (std::uint32_t polls = random_.below(8); polls > 0; --polls) read_a_queue();
    must(fi_close(&region->fid));
    require(memory == sent_, "a write went wrong");
    memory = Bytes();
    const int error = await(incoming_);
    require(error == FI_EKEYREJECTED || (error == 0 && received_ == sent_), "a read went wrong");
  }

  void add() {
    const std::uint64_t one = 1;
    post([&] {
      return fi_atomic(here_->endpoint, &one, 1, nullptr, kOther, 0, kSumKey, FI_UINT64, FI_SUM, &outgoing_);
    });
    require(await(outgoing_) == 0, "an atomic failed");
    ++arena_.additions;
  }

  void touch_objects() {
    fi_addr_t again = here_->insert(there_->name());
    require(again == kOther, "an address moved");
    fid* waited = &here_->queue->fid;
    fi_trywait(here_->fabric, &waited, 1);
    must(fi_cq_signal(there_->queue));
    fi_cntr_wait(here_->counter, fi_cntr_read(here_->counter) + 1, 1);
    fi_cntr_readerr(there_->counter);
    must(fi_av_remove(here_->addresses, &again, 1, 0));
  }

  // An endpoint joins a busy queue, says something, and goes while a long send waits for it.
  void short_life() {
    ExtraEndpoint endpoint = open_endpoint(*here_);
    fi_addr_t newcomer = there_->insert(name_of(*endpoint));
    start_receive(newcomer);
    start_send(*endpoint, kOther);
    require(await(incoming_) == 0, "a newcomer's message failed");
    finish_send();
    sent_.resize(100'000);
    start_send(*there_->endpoint, newcomer);
    if (coin()) must(fi_shutdown(endpoint.get(), 0));
    endpoint.reset();
    const int error = await(outgoing_);
    require(error == FI_ECONNRESET || error == FI_ETIMEDOUT, "a send to a closed endpoint did not fail");
    must(fi_av_remove(there_->addresses, &newcomer, 1, 0));
  }

  Arena& arena_;
  Random random_;
  std::uint64_t serial_;  // this step's tag, key and pattern
  const Node* here_ = nullptr;
  const Node* there_ = nullptr;
  Bytes sent_;
  Bytes received_;
  Outcome outgoing_;
  Outcome incoming_;
};

TEST_P(Carriers, RandomCallsFromManyThreadsAllEndRight) {
  const std::uint64_t seed = number_from("SPINDRIFT_STRESS_SEED", 1);
  const std::uint64_t steps = number_from("SPINDRIFT_STRESS_STEPS", 150);
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "10s", 1);
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "256K", 1);
  std::array<std::uint64_t, 2> sums{};
  Arena arena;
  arena.pair.left.expose(&sums[0], sizeof sums[0], kSumKey);
  arena.pair.right.expose(&sums[1], sizeof sums[1], kSumKey);

  std::vector<std::future<void>> workers;
  for (std::uint64_t number = 0; number < kWorkers; ++number) {
    workers.push_back(std::async(std::launch::async, [&, number]() noexcept {
      Worker worker(arena, number, seed);
      for (std::uint64_t step = 0; step < steps; ++step) worker.step();
    }));
  }
  for (const std::future<void>& worker : workers) {
    for (std::uint64_t seen = arena.steps;
         worker.wait_for(std::chrono::seconds(30)) != std::future_status::ready;)
      require(std::exchange(seen, arena.steps) != arena.steps, "the watchdog saw no step end for 30 s");
  }
  // A signal that nobody has heard would end the next wait.
  for (const Node* node : {&arena.pair.left, &arena.pair.right}) {
    fi_cq_tagged_entry entry{};
    EXPECT_EQ(fi_cq_sread(node->queue, &entry, 1, nullptr, 1), -FI_EAGAIN);
  }
  EXPECT_EQ(count_up(arena.pair.left, kOther, kSumKey) + count_up(arena.pair.right, kOther, kSumKey),
            arena.additions);
}

}  // namespace
}  // namespace spindrift::test
