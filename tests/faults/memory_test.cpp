// What floods and crowds cost.

#include <poll.h>
#include <unistd.h>

#include <thread>

#include "faults/crowd.h"
#include "faults/inspection.h"
#include "faults/steps.h"

namespace spindrift::test {
namespace {

TEST_P(Carriers, AFloodOfUnexpectedMessagesStaysWithinItsBudget) {
  constexpr std::int64_t kMessages = 1000;
  constexpr std::size_t kBytes = 30'000;
  Child flooder([](const Line& line) {
    const Node node;
    const fi_addr_t peer = node.insert(line.get<Name>());
    const Bytes stock = make_pattern(kBytes + kMessages, 1);
    for (std::uint64_t tag = 0; tag < kMessages; ++tag)
      send_with(*node.endpoint, peer, ByteView(stock).subspan(tag, kBytes), tag, 0);
    post([&] { return fi_inject(node.endpoint, "", 0, peer); });
    pause();
  });
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "2M", 1);
  const Node node;
  const std::int64_t before_bytes = heap_bytes();
  flooder.line().put(node.name());
  poll(nullptr, 0, 1000);  // as if computing
  const std::int64_t grown_bytes = heap_bytes() - before_bytes;
  EXPECT_GT(grown_bytes, std::int64_t{kMiB} / 8);
  EXPECT_LT(grown_bytes, std::int64_t{2 * kMiB});

  // One that waits for the last message has to take all the others.
  must(fi_recv(node.endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, &flooder));
  node.next();
  const Bytes stock = make_pattern(kBytes + kMessages, 1);
  Bytes received(kBytes);
  for (std::uint64_t tag = kMessages; tag-- > 0;) {
    must(fi_trecv(node.endpoint, received.data(), kBytes, nullptr, FI_ADDR_UNSPEC, tag, 0, &received));
    node.next();
    ASSERT_EQ(std::memcmp(received.data(), &stock[tag], kBytes), 0) << tag;
  }
  for (int tenths = 0; tenths < 100 && heap_bytes() - before_bytes > std::int64_t{10 * kMiB}; ++tenths)
    poll(nullptr, 0, 100);
  EXPECT_LT(heap_bytes() - before_bytes, std::int64_t{10 * kMiB});
}

// A receiver whose budget is full, with the message of one tag still at its sender.
class Flooded {
 public:
  static constexpr std::uint64_t kLastTag = 2;

  Flooded() {
    flooder_.line().put(node.name());
    poll(nullptr, 0, 300);
  }

 private:
  Child flooder_{[](const Line& line) {
    const Node sender;
    const fi_addr_t peer = sender.insert(line.get<Name>());
    const Bytes bytes = make_pattern(30'000, 1);
    for (int count = 0; count < 500; ++count) send_with(*sender.endpoint, peer, bytes, 1, 0);
    send_with(*sender.endpoint, peer, {}, kLastTag, 0);
    pause();
  }};

 public:
  const Node node;
};

TEST_P(Carriers, PeeksFindAMessageBehindAFullBudget) {
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "2M", 1);
  Flooded flooded;
  const Node& node = flooded.node;
  const fi_msg_tagged wanted{.addr = FI_ADDR_UNSPEC, .tag = Flooded::kLastTag, .context = &flooded};
  constexpr int kMostPeeks = 40'000;  // some hundreds are needed
  int peeks = 0;
  for (fi_cq_tagged_entry entry{}; peeks < kMostPeeks; ++peeks) {
    must(fi_trecvmsg(node.endpoint, &wanted, FI_PEEK));
    if (fi_cq_read(node.queue, &entry, 1) == 1) break;
    ASSERT_EQ(node.next_error().err, FI_ENOMSG);
    ASSERT_TRUE(node.idle());
    std::this_thread::sleep_for(std::chrono::microseconds(10));
  }
  EXPECT_LT(peeks, kMostPeeks);
}

TEST_P(Carriers, ASleeperGetsAMessageBehindAFullBudgetThoughAnotherThreadHasPolled) {
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "2M", 1);
  Flooded flooded;
  const Node& node = flooded.node;
  must(fi_trecv(node.endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, Flooded::kLastTag, 0, &flooded));
  pollfd wait{.events = POLLIN};
  fid* queue = &node.queue->fid;
  must(fi_control(queue, FI_GETWAIT, &wait.fd));
  must(fi_trywait(node.fabric, &queue, 1));
  std::thread([&] { fi_cntr_read(node.counter); }).join();
  ASSERT_EQ(poll(&wait, 1, kPatienceMs), 1);
  EXPECT_EQ(node.next().op_context, &flooded);
}

// Polls until the heap is within the limit, since the provider frees some things only after a while.
std::int64_t settled_heap_bytes(const Node& node, std::int64_t limit_bytes) {
  for (int waited_ms = 0; waited_ms < kPatienceMs && heap_bytes() > limit_bytes; waited_ms += 20) {
    EXPECT_TRUE(node.idle());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return heap_bytes();
}

TEST_P(Carriers, PeersComeAndGoWithFlatMemory) {
  const bool in_full = !kSanitized && std::string_view(GetParam()) == "udp";
  const std::int64_t visitors = in_full ? 10'000 : kSanitized ? 100 : 500;
  const Crowd crowd;
  const Node host;
  crowd.visit(host, in_full ? 1200 : visitors, Crowd::Parting::kCloses);  // the former fills the tombstones
  // A pool may still gain a slab or two, when more of them happen to come at once.
  const std::int64_t limit_bytes = heap_bytes() + std::int64_t{128 * kKiB};
  crowd.visit(host, visitors, Crowd::Parting::kCloses);
  EXPECT_LE(settled_heap_bytes(host, limit_bytes), limit_bytes);
}

TEST_F(Provider, AnIdlePeerCostsAtMost512BytesInAllLayers) {
  if (kSanitized) GTEST_SKIP() << "it measures the release build";
  constexpr std::int64_t kPeers = 1500;
  setenv("FI_SPINDRIFT_SHM", "off", 1);
  const Crowd crowd;
  const Node host;
  crowd.visit(host, 600, Crowd::Parting::kCloses);  // brings the pools to their size
  const std::int64_t before_bytes = heap_bytes();
  crowd.visit(host, kPeers, Crowd::Parting::kIdles);
  EXPECT_LE((settled_heap_bytes(host, before_bytes + 512 * kPeers) - before_bytes) / kPeers, 512);
}

}  // namespace
}  // namespace spindrift::test
