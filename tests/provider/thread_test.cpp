#include <poll.h>

#include <atomic>
#include <ctime>
#include <future>
#include <thread>

#include "provider/node.h"

namespace spindrift::test {
namespace {

using namespace std::chrono_literals;

// Whichever thread reads an entry sets the flag that is its context.
void drive_until(const Node& node, const std::atomic<bool>& done) {
  while (!done) {
    fi_cq_tagged_entry entry{};
    const ssize_t read = fi_cq_read(node.queue, &entry, 1);
    if (read == -FI_EAGAIN) {
      std::this_thread::yield();
      continue;
    }
    must(read);
    *static_cast<std::atomic<bool>*>(entry.op_context) = true;
  }
}

void exchange_messages(const Node& node, std::uint64_t tag) {
  for (std::uint64_t round = 0; round < 60; ++round) {
    const std::uint64_t sequence = tag << 32 | round;
    const Bytes sent = make_pattern(round % 10 == 0 ? 100'000 : round, sequence);
    Bytes received(sent.size());
    std::atomic<bool> left_here = false;
    std::atomic<bool> arrived = false;
    post([&] { return fi_tsend(node.endpoint, sent.data(), sent.size(), nullptr, 0, tag, &left_here); });
    post([&] {
      return fi_trecv(node.endpoint, received.data(), received.size(), nullptr, 0, tag, 0, &arrived);
    });
    drive_until(node, left_here);
    drive_until(node, arrived);
    EXPECT_TRUE(has_pattern(received, sequence));
  }
}

TEST_P(Carriers, ThreadsShareAnEndpointAndItsQueue) {
  const Pair pair;
  std::vector<std::jthread> threads;
  for (std::uint64_t tag = 0; tag < 3; ++tag) {
    for (const Node* node : {&pair.left, &pair.right})
      threads.emplace_back(exchange_messages, std::cref(*node), tag);
  }
}

TEST_P(Carriers, ALargeTransferEndsWhileNeitherSideCalls) {
  const auto [left, right] = Pair();
  const Bytes sent = make_pattern(4 * kMiB, 1);
  Bytes received(sent.size());
  pollfd arrival{.events = POLLIN};
  must(fi_control(&right.queue->fid, FI_GETWAIT, &arrival.fd));
  must(fi_recv(right.endpoint, received.data(), received.size(), nullptr, 0, nullptr));
  EXPECT_TRUE(left.idle() && right.idle());
  must(fi_send(left.endpoint, sent.data(), sent.size(), nullptr, 0, nullptr));
  ASSERT_EQ(poll(&arrival, 1, kPatienceMs), 1);
  right.next();
  left.next();
  EXPECT_TRUE(has_pattern(received, 1));
}

TEST_P(Carriers, TwoIdleEndpointsAndTheirWaiterUseUnderOnePercentOfACore) {
  const auto [left, right] = Pair();
  must(fi_recv(right.endpoint, nullptr, 0, nullptr, 0, nullptr));
  must(fi_inject(left.endpoint, "", 0, 0));
  fi_cq_tagged_entry entry = right.next();
  constexpr int kWaitMs = 1000;
  const std::clock_t before = std::clock();
  EXPECT_EQ(fi_cq_sread(right.queue, &entry, 1, nullptr, kWaitMs), -FI_EAGAIN);
  EXPECT_EQ(fi_cntr_wait(left.counter, 1, kWaitMs), -FI_ETIMEDOUT);
  const double cpu_ms = 1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  EXPECT_LT(cpu_ms, 0.01 * 2 * kWaitMs);
}

TEST_F(Provider, ASignalEndsAnEndlessWaitWheneverItComes) {
  const Node node;
  const auto wait = [&] {
    fi_cq_tagged_entry entry{};
    return fi_cq_sread(node.queue, &entry, 1, nullptr, -1);
  };
  must(fi_cq_signal(node.queue));
  EXPECT_EQ(wait(), -FI_EAGAIN);
  auto waiter = std::async(std::launch::async, wait);
  EXPECT_EQ(waiter.wait_for(30ms), std::future_status::timeout);
  must(fi_cq_signal(node.queue));
  EXPECT_EQ(waiter.get(), -FI_EAGAIN);
}

TEST_F(Provider, EachWaiterOnACounterWakesAtItsOwnThreshold) {
  const Node node;
  auto low = std::async(std::launch::async, fi_cntr_wait, node.counter, 1, kPatienceMs);
  auto high = std::async(std::launch::async, fi_cntr_wait, node.counter, 5, kPatienceMs);
  EXPECT_EQ(low.wait_for(30ms), std::future_status::timeout);
  must(fi_cntr_add(node.counter, 1));
  EXPECT_EQ(low.get(), 0);
  EXPECT_EQ(high.wait_for(30ms), std::future_status::timeout);
  must(fi_cntr_set(node.counter, 5));
  EXPECT_EQ(high.get(), 0);
}

}  // namespace
}  // namespace spindrift::test
