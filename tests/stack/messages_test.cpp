#include <gtest/gtest.h>

#include "stack/virtual_cluster.h"
#include "support/pattern.h"

namespace spindrift::test {
namespace {

using message::PostResult;
using message::Status;

constexpr std::size_t kHosts = 4;

// Every host sends numbered messages to every other, and receives them with a delay of its own. A receive
// names the sender but not the tag, so the tag that it gets shows the order of matching.
class Conversation {
 public:
  Conversation(VirtualCluster& cluster, std::uint64_t seed) : cluster_(cluster), random_(seed) {}

  void send_one() {
    const std::size_t from = random_.below(kHosts);
    const std::size_t to = (from + 1 + random_.below(kHosts - 1)) % kHosts;
    const std::size_t number = messages_.size();
    Message& sent = messages_.emplace_back();
    sent.from = from;
    sent.to = to;
    sent.source = make_pattern(random_.below(1U << random_.below(20)), number);
    sent.destination.resize(random_.chance(0.1) ? sent.source.size() / 2 : sent.source.size() + 1);
    const std::array<iovec, 2> iovs = halves(sent.source);
    const message::SendRequest request{
        {.peer = cluster_.fabric.peer(from, to), .iovs = iovs, .ticket = {&sent}, .remote_data = number * 3},
        true,
        number};
    ASSERT_TRUE(cluster_.fabric.run_until(
        [&] { return cluster_[from].messenger.send(request) == PostResult::kPosted; }));
    cluster_.fabric.flush(from);
    scribble_on_completed_sends();
  }

  bool receive_one() {
    if (received_ == messages_.size()) return false;
    Message& wanted = messages_[received_++];
    const std::array<iovec, 2> iovs = halves(wanted.destination);
    cluster_[wanted.to].messenger.receive({.peer = cluster_.fabric.peer(wanted.to, wanted.from),
                                           .iovs = iovs,
                                           .ticket = {&wanted},
                                           .tagged = true,
                                           .ignore = UINT64_MAX});
    return true;
  }

  void finish_and_check() {
    while (receive_one()) {
    }
    ASSERT_TRUE(cluster_.fabric.run_until([&] {
      scribble_on_completed_sends();
      return cluster_.completions() >= 2 * messages_.size();
    }));
    cluster_.fabric.run_for(kSecond);
    ASSERT_EQ(cluster_.completions(), 2 * messages_.size());
    for (std::size_t host = 0; host < kHosts; ++host) {
      for (const message::Completion& completion : cluster_[host].completions) check(completion);
      EXPECT_TRUE(cluster_.fabric.host(host).transport.drained());
      EXPECT_EQ(cluster_.fabric.host(host).transport.counters().malformed_records, 0U);
    }
  }

 private:
  struct Message {
    std::size_t from = 0;
    std::size_t to = 0;
    std::vector<std::byte> source;
    std::vector<std::byte> destination;
  };

  static std::array<iovec, 2> halves(std::vector<std::byte>& bytes) {
    const std::size_t first = bytes.size() / 3;
    return {{{bytes.data(), first}, {bytes.data() + first, bytes.size() - first}}};
  }

  // A completed send's buffer is the application's again: a resend from it would now show.
  void scribble_on_completed_sends() {
    for (std::size_t host = 0; host < kHosts; ++host) {
      const auto& completions = cluster_[host].completions;
      for (std::size_t& seen = seen_[host]; seen < completions.size(); ++seen) {
        if (completions[seen].operation != message::Operation::kSend) continue;
        std::ranges::fill(static_cast<Message*>(completions[seen].ticket.context)->source, std::byte{0xee});
      }
    }
  }

  void check(const message::Completion& completion) {
    const auto& own = *static_cast<const Message*>(completion.ticket.context);
    if (completion.operation == message::Operation::kSend) {
      EXPECT_EQ(completion.status, Status::kOk);
      return;
    }
    ASSERT_EQ(&messages_.at(completion.tag), &own) << "matched out of order";
    const std::size_t placed = std::min(own.source.size(), own.destination.size());
    EXPECT_EQ(completion.status, placed < own.source.size() ? Status::kTruncated : Status::kOk);
    EXPECT_EQ(completion.bytes, placed);
    EXPECT_EQ(completion.remote_data, completion.tag * 3);
    EXPECT_TRUE(has_pattern(ByteView(own.destination).first(placed), completion.tag));
  }

  VirtualCluster& cluster_;
  Random random_;
  std::deque<Message> messages_;
  std::size_t received_ = 0;
  std::array<std::size_t, kHosts> seen_{};
};

void converse(std::uint64_t seed, const message::Config& config) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  Random random(~seed);
  const std::array<std::uint16_t, 3> packet_sizes = {1200, 1472, 8972};
  VirtualCluster cluster(kHosts, {.seed = seed, .packet_bytes = packet_sizes[seed % 3]}, config);
  cluster.fabric.set_loss(0.04 * random.below(4));
  cluster.fabric.spine(seed % 4, random.chance(0.5)).loss = seed % 2 == 0 ? 1 : 0;
  cluster.fabric.faults() = {.duplication = 0.03, .reordering = 0.1, .pausing = 0.001};

  Conversation conversation(cluster, seed);
  const double receive_chance = 0.1 * random.below(11);
  for (int step = 0; step < 120; ++step) {
    conversation.send_one();
    if (random.chance(receive_chance)) conversation.receive_one();
    if (random.chance(0.2)) cluster.fabric.run_for(random.below(200'000));
  }
  conversation.finish_and_check();
}

TEST(Stack, MessagesKeepOrderAndContentUnderLossReorderingDuplicationAndPauses) {
  for (std::uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) converse(seed, {});
}

TEST(Stack, TheyDoSoWithNoRoomForUnexpectedData) {
  for (std::uint64_t seed = 101; seed <= 120 && !HasFailure(); ++seed) {
    converse(seed, {.eager_bytes = 32 * kKiB, .unexpected_bytes = 16 * kKiB});
  }
}

TEST(Stack, AtomicsRunExactlyOnceAndWritesLandWholeUnderFaults) {
  constexpr std::size_t kAdds = 300;
  constexpr std::size_t kWriteBytes = 300'000;
  VirtualCluster cluster(2, {.packet_bytes = 1472});
  cluster.fabric.set_loss(0.1);
  cluster.fabric.faults() = {.duplication = 0.3, .reordering = 0.3};
  std::vector<std::byte> region(8 + kWriteBytes);
  const iovec whole{region.data(), region.size()};
  cluster[1].regions.add({.key = 7, .iovs = {&whole, 1}, .remote_read = true, .remote_write = true});

  std::uint64_t one = 1;
  std::array<std::uint64_t, kAdds> fetched{};
  const iovec operand{&one, 8};
  const message::RemoteRange counter{.key = 7, .bytes = 8};
  for (std::uint64_t& old_value : fetched) {
    const iovec result{&old_value, 8};
    message::AtomicRequest request{
        {{.peer = cluster.fabric.peer(0, 1), .iovs = {&operand, 1}}, {&counter, 1}}};
    request.result = {&result, 1};
    cluster.fabric.run_until([&] { return cluster[0].messenger.atomic(request) == PostResult::kPosted; });
    cluster.fabric.run_for(30 * kMicrosecond);
  }
  std::vector<std::byte> source = make_pattern(kWriteBytes, 5);
  const iovec written{source.data(), source.size()};
  const message::RemoteRange rest{.key = 7, .address = 8, .bytes = kWriteBytes};
  cluster[0].messenger.write({{.peer = cluster.fabric.peer(0, 1), .iovs = {&written, 1}}, {&rest, 1}});

  ASSERT_TRUE(cluster.fabric.run_until([&] { return cluster[0].completions.size() == kAdds + 1; }));
  for (std::size_t index = 0; index < kAdds; ++index) EXPECT_EQ(fetched[index], index);
  EXPECT_EQ(ByteReader(region).read<std::uint64_t>(), kAdds);
  EXPECT_TRUE(has_pattern(ByteView(region).subspan(8), 5));
  EXPECT_GT(cluster.fabric.host(1).transport.counters().duplicates, kAdds / 10);
}

}  // namespace
}  // namespace spindrift::test
