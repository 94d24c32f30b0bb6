#include <set>

#include "message/node.h"

namespace spindrift::test {
namespace {

using Rma = ThreeNodes;
using Fence = ThreeNodes;
using Ranges = std::vector<message::RemoteRange>;

TEST_F(Rma, WritesAndReadsBackEverySize) {
  constexpr std::uint64_t kBase = 0x7f00'0000'0000;
  for (const std::size_t bytes : {0, 1, 256, 257, 8192, 8193, 300'000}) {
    const Bytes& region = bob.expose(open_region(bytes, kBase), bytes + 20, 1 + bytes % link::kMaxIovs);
    const Posted& written = alice.write(bob, {{bytes, kBase + 10, bytes}}, 5, {{.inject = bytes <= 8192}}, 3);
    EXPECT_FALSE(written.done());
    network.settle();
    EXPECT_EQ(written.status(), Status::kOk);
    EXPECT_EQ(written.completion().operation, Operation::kWrite);
    Bytes expected = make_pattern(bytes + 20, bytes);
    fill_pattern(ByteSpan(expected).subspan(10, bytes), 5);
    EXPECT_TRUE(region == expected);

    const Posted& read = carol.read(bob, {{bytes, kBase + 10, bytes}}, {}, 4);
    network.settle();
    EXPECT_TRUE(read.holds(bytes, 5));
    EXPECT_EQ(bob.remote_completions.back().operation, Operation::kRemoteRead);
    EXPECT_EQ(bob.remote_completions.back().bytes, bytes);
    EXPECT_EQ(bob.remote_completions.back().tag, bytes);  // the key
  }
  EXPECT_EQ(bob.remote_completions.size(), 14U);
  EXPECT_EQ(alice.counter("writes"), bob.counter("remote_writes"));
  EXPECT_EQ(carol.counter("read_bytes"), alice.counter("write_bytes"));
}

TEST_F(Rma, ScattersOverRangesAndRegions) {
  const Bytes& one = bob.expose(open_region(1), 100'000, 8);
  const Bytes& two = bob.expose(open_region(2), 100'000, 8);
  for (const std::size_t unit : {10, 1000, 20'000}) {
    const Ranges ranges = {{2, 50'000, unit}, {1, 0, 0}, {1, 7, 2 * unit}, {2, 0, unit}};
    alice.write(bob, ranges, unit, {}, 8);
    network.settle();
    EXPECT_TRUE(has_pattern(ByteView(two).subspan(50'000, unit), unit));
    EXPECT_TRUE(has_pattern(ByteView(one).subspan(7, 2 * unit), unit, unit));
    EXPECT_TRUE(has_pattern(ByteView(two).first(unit), unit, 3 * unit));
    const Posted& read = alice.read(bob, ranges, {}, 8);
    network.settle();
    EXPECT_TRUE(read.holds(4 * unit, unit));
  }
}

TEST_F(Rma, RegionMayBeTheWholeAddressSpaceOrEmpty) {
  const iovec everything{nullptr, SIZE_MAX};
  bob.regions.add({.key = 1, .iovs = {&everything, 1}, .remote_read = true, .remote_write = true});
  bob.expose(open_region(2), 0, 0);
  Bytes memory(20'000);
  const Ranges ranges = {{1, reinterpret_cast<std::uintptr_t>(memory.data()), memory.size()}, {2, 0, 0}};
  alice.write(bob, ranges, 5);
  const Posted& read = alice.read(bob, ranges, {{.fence = true}});
  const Posted& past_the_end = alice.read(bob, {{2, 0, 1}});
  network.settle();
  EXPECT_TRUE(has_pattern(memory, 5) && read.holds(memory.size(), 5));
  EXPECT_EQ(past_the_end.status(), Status::kOutOfRange);
}

TEST_F(Rma, OneBadRangeFailsTheWholeAccessAndTouchesNothing) {
  const Bytes& good = bob.expose(open_region(1), 100'000);
  const Bytes& based = bob.expose(open_region(2, 1000), 100);
  const Bytes& locked = bob.expose({.key = 3}, 100);
  bob.expose(open_region(4), 100);
  bob.regions.remove(4);
  const std::vector<std::pair<message::RemoteRange, Status>> cases = {
      {{9, 0, 8}, Status::kBadKey},        {{4, 0, 8}, Status::kBadKey},
      {{2, 999, 8}, Status::kOutOfRange},  {{2, 1093, 8}, Status::kOutOfRange},
      {{2, 1101, 0}, Status::kOutOfRange}, {{2, UINT64_MAX - 3, 8}, Status::kOutOfRange},
      {{3, 0, 8}, Status::kNoAccess}};
  for (const auto& [bad, status] : cases) {
    for (const std::size_t bytes : {0, 4000, 100'000}) {
      const Ranges ranges = {{1, 0, bytes}, bad};
      std::vector<const Posted*> attempts = {&alice.read(bob, ranges), &alice.write(bob, ranges, 5)};
      if (bytes <= 4000) {
        attempts.push_back(&alice.atomic(bob, ranges, message::AtomicType::kUint8, message::AtomicOp::kWrite,
                                         bytes > 0, Bytes(bytes + bad.bytes)));
      }
      network.settle();
      for (const Posted* attempt : attempts) EXPECT_EQ(attempt->status(), status);
      EXPECT_TRUE(has_pattern(attempts[0]->memory, Node::kUntouched));
    }
  }
  EXPECT_TRUE(has_pattern(good, 1) && has_pattern(based, 2) && has_pattern(locked, 3));
  EXPECT_TRUE(bob.remote_completions.empty());
  EXPECT_EQ(bob.counter("remote_accesses_refused"), 8 * cases.size());
}

TEST_F(Rma, EachOperationNeedsItsOwnRights) {
  using message::AtomicOp;
  bob.expose({.key = 1, .remote_read = true}, 8);
  bob.expose({.key = 2, .remote_write = true}, 8);
  EXPECT_FALSE(bob.regions.add(open_region(1)));
  for (const std::uint64_t key : {1, 2}) {
    const Ranges ranges = {{key, 0, 8}};
    const auto allowed = [&](const Posted& posted) {
      network.settle();
      return posted.status() == Status::kOk;
    };
    const auto atomic = [&](AtomicOp op, bool fetch) -> const Posted& {
      return alice.atomic(bob, ranges, message::AtomicType::kUint64, op, fetch, Bytes(8));
    };
    EXPECT_EQ(allowed(alice.read(bob, ranges)), key == 1);
    EXPECT_EQ(allowed(atomic(AtomicOp::kRead, true)), key == 1);
    EXPECT_EQ(allowed(alice.write(bob, ranges, 1)), key == 2);
    EXPECT_EQ(allowed(atomic(AtomicOp::kSum, false)), key == 2);
    EXPECT_FALSE(allowed(atomic(AtomicOp::kSum, true)));
  }
}

TEST_F(Rma, RemoteDataComesOnlyAfterTheLastByte) {
  const Bytes& region = bob.expose(open_region(1), 100'000);
  const Posted& written = alice.write(bob, {{1, 0, 100'000}}, 5, {{.remote_data = 42}});
  network.settle([](const FakeNetwork::Event& event) { return event.offset == 0; });
  EXPECT_TRUE(bob.remote_completions.empty());
  EXPECT_FALSE(written.done());
  network.settle();
  EXPECT_TRUE(has_pattern(region, 5));
  ASSERT_EQ(bob.remote_completions.size(), 1U);
  EXPECT_EQ(bob.remote_completions[0].operation, Operation::kRemoteWrite);
  EXPECT_EQ(bob.remote_completions[0].remote_data, 42U);
  EXPECT_EQ(bob.remote_completions[0].peer, alice.id());
}

TEST_F(Rma, ShortAccessesActInPostingOrder) {
  constexpr std::size_t kBytes = message::kMaxOrderedBytes;
  bob.expose(open_region(1), kBytes);
  std::vector<const Posted*> reads;
  for (std::uint64_t sequence = 0; sequence < 200; ++sequence) {
    alice.write(bob, {{1, 0, 100}, {1, 100, kBytes - 100}}, sequence);
    reads.push_back(&alice.read(bob, {{1, 0, kBytes}}));
  }
  network.settle();
  for (std::uint64_t sequence = 0; sequence < 200; ++sequence)
    ASSERT_TRUE(reads[sequence]->holds(kBytes, sequence));
}

TEST_F(Rma, RemovalStopsAWriteEvenIfTheKeyIsUsedAgain) {
  Bytes& region = bob.expose(open_region(1), 100'000);
  const Posted& written = alice.write(bob, {{1, 0, 100'000}}, 5);
  network.settle(is_later_fragment);
  bob.regions.remove(1);
  fill_pattern(region, 6);
  const Bytes& successor = bob.expose(open_region(1), 100'000);
  network.settle();
  EXPECT_EQ(written.status(), Status::kBadKey);
  EXPECT_TRUE(has_pattern(region, 6) && has_pattern(successor, 1));
  EXPECT_TRUE(bob.remote_completions.empty());
}

TEST_F(Rma, RemovalLetsAReadFinishFromACopy) {
  Bytes& region = bob.expose(open_region(1), 100'000, 3);
  const Posted& read = alice.read(bob, {{1, 0, 60'000}, {1, 60'000, 40'000}});
  network.settle(is_later_fragment);
  EXPECT_TRUE(bob.remote_completions.empty());
  bob.regions.remove(1);
  fill_pattern(region, 6);
  EXPECT_EQ(bob.port.moved_loans, 2U);
  network.settle();
  EXPECT_TRUE(read.holds(100'000, 1));
}

TEST_F(Rma, RemovalCopiesEachByteOnceForAllReads) {
  Bytes& region = bob.expose(open_region(1), 100'000);
  const Posted& whole = alice.read(bob, {{1, 0, 100'000}});
  const Posted& start = carol.read(bob, {{1, 0, 30'000}});
  alice.read(bob, {{1, 20'000, 50'000}});
  network.settle(records_of(wire::RecordType::kReply));
  bob.regions.remove(1);
  fill_pattern(region, 6);
  std::set<const std::byte*> starts;
  for (const FakeNetwork::Event& event : network.pending())
    event.loan->payload.for_each_piece([&](ByteSpan piece) { starts.insert(piece.data()); });
  ASSERT_EQ(starts.size(), 2U);
  EXPECT_EQ(*starts.rbegin() - *starts.begin(), 20'000);
  network.settle();
  EXPECT_TRUE(whole.holds(100'000, 1));
  EXPECT_TRUE(start.holds(30'000, 1));
}

TEST_F(Rma, WritesAreReportedInPostingOrderWhateverTheirLength) {
  bob.expose(open_region(1), 2 * kMiB);
  const std::array<std::uint64_t, 4> lengths = {kMiB, 8, 20'000, 8};
  for (std::uint64_t index = 0; index < lengths.size(); ++index)
    alice.write(bob, {{1, 0, lengths[index]}}, index, {{.remote_data = index}});
  network.settle([](const FakeNetwork::Event& event) { return event.offset > 100'000; });
  EXPECT_TRUE(bob.remote_completions.empty());
  network.settle();
  ASSERT_EQ(bob.remote_completions.size(), lengths.size());
  for (std::uint64_t index = 0; index < lengths.size(); ++index)
    EXPECT_EQ(bob.remote_completions[index].remote_data, index);
}

TEST_F(Rma, CloseWaitsForALongWriteThatHoldsBackTheReportOfALaterOne) {
  bob.expose(open_region(1), kMiB);
  alice.write(bob, {{1, 0, kMiB}}, 1);
  EXPECT_FALSE(alice.messenger.owes_data());
  alice.write(bob, {{1, 0, 8}}, 2, {{.remote_data = 7, .inject = true}});
  EXPECT_TRUE(alice.messenger.owes_data());
  network.settle();
  EXPECT_FALSE(alice.messenger.owes_data());
}

TEST_F(Rma, RegionsOutliveAMessengerThatEndsInMidTransfer) {
  Bytes memory(100'000);
  const std::vector<iovec> iovs = split(memory, 1);
  message::RegionSpec spec = open_region(1);
  spec.iovs = iovs;
  message::RegionTable regions;
  regions.add(spec);
  struct Deaf final : message::CompletionSink {
    void on_completion(const Completion& /*completion*/) override { ADD_FAILURE(); }
  } deaf;
  {
    message::Messenger messenger({}, bob.port, regions, deaf);
    bob.port.sink = &messenger;
    alice.write(bob, {{1, 0, 100'000}}, 5);
    alice.read(bob, {{1, 0, 100'000}});
    network.settle(is_later_fragment);
    EXPECT_FALSE(regions.find(1)->leases.empty());
  }
  EXPECT_TRUE(regions.find(1)->leases.empty());
}

TEST_F(Rma, OpenAccessesToAPeerAreLimited) {
  bob.expose(open_region(1), 8);
  for (int index = 0; index < 1024; ++index)
    ASSERT_EQ(alice.read(bob, {{1, 0, 8}}).result, PostResult::kPosted);
  EXPECT_EQ(alice.read(bob, {{1, 0, 8}}).result, PostResult::kTryAgain);
  network.settle();
  EXPECT_EQ(alice.read(bob, {{1, 0, 8}}).result, PostResult::kPosted);
}

TEST_F(Fence, OrdersLongWritesAndAllThatFollows) {
  const Bytes& region = bob.expose(open_region(1), 100'000);
  const Ranges all = {{1, 0, 100'000}};
  alice.write(bob, all, 5);
  const Posted& first_read = alice.read(bob, all, {{.fence = true}});
  alice.write(bob, all, 6, {{.fence = true}});
  alice.write(bob, {{1, 0, 8}}, 7, {{.inject = true, .fence = true}});
  const Posted& follower = alice.send(bob, 100, 8, {{.inject = true}});
  EXPECT_FALSE(follower.done());
  EXPECT_TRUE(alice.messenger.owes_data());
  EXPECT_TRUE(alice.send(carol, 8, 1).done());
  const Posted& received = bob.receive(100);
  while (!received.done()) ASSERT_TRUE(network.step());
  EXPECT_TRUE(has_pattern(ByteView(region).first(8), 7) && has_pattern(ByteView(region).subspan(8), 6, 8));
  network.settle();
  EXPECT_TRUE(first_read.holds(100'000, 5) && received.holds(100, 8));
  EXPECT_FALSE(alice.messenger.owes_data());
  EXPECT_EQ(alice.counter("fence_waits"), 3U);
}

TEST_F(Fence, CloseDoesNotWaitForAnAtomicThatWasNeverReported) {
  bob.expose(open_region(1), 8);
  alice.send(bob, 16 * kMiB, 1);
  alice.read(bob, {{1, 0, 8}}, {{.fence = true}});
  const Posted& fenced =
      alice.atomic(bob, {{1, 0, 8}}, message::AtomicType::kUint64, message::AtomicOp::kSum, false, Bytes(8));
  network.settle();
  EXPECT_FALSE(fenced.done() || alice.messenger.owes_data());
}

TEST_F(Fence, WaitsForTheLastByteOfASendThatCompletedAtOnce) {
  const Bytes& flag = bob.expose(open_region(1), 8);
  const Posted& received = bob.receive(16'000);
  EXPECT_TRUE(alice.send(bob, 16'000, 5).done());
  const Posted& fenced = alice.write(bob, {{1, 0, 8}}, 6, {{.fence = true}});
  network.settle(is_later_fragment);
  EXPECT_TRUE(has_pattern(flag, 1));
  while (has_pattern(flag, 1)) ASSERT_TRUE(network.step());
  EXPECT_TRUE(received.holds(16'000, 5));
  network.settle();
  EXPECT_EQ(fenced.status(), Status::kOk);
}

TEST_F(Fence, NeedsNoReceiveForAnEagerMessageAndNoWaitWhenIdle) {
  EXPECT_TRUE(alice.send(bob, 8, 1, {{.fence = true}}).done());
  const Posted& fenced = alice.send(bob, 8, 2, {{.fence = true}});
  EXPECT_FALSE(fenced.done());
  network.settle();
  EXPECT_EQ(fenced.status(), Status::kOk);
}

}  // namespace
}  // namespace spindrift::test
