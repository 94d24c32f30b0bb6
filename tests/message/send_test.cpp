#include <sys/mman.h>

#include "base/file_descriptor.h"
#include "message/node.h"

namespace spindrift::test {
namespace {

using Send = ThreeNodes;

constexpr std::array<std::size_t, 14> kBoundarySizes = {0,     1,     64,    65,    256,   257,   8192,
                                                        16384, 16385, 61440, 61441, 65536, 65537, 300'001};

TEST_F(Send, DeliversEverySizeAtEveryLevelWhetherExpectedOrNot) {
  std::uint64_t sequence = 0;
  for (const std::size_t bytes : kBoundarySizes) {
    for (int level = 0; level <= static_cast<int>(CompletionLevel::kDelivered); ++level) {
      for (const bool expected : {true, false}) {
        SCOPED_TRACE(testing::Message() << bytes << " bytes, level " << level << ", expected " << expected);
        ++sequence;
        const Posted& sent =
            alice.send(bob, bytes, sequence, with_tag(7, static_cast<CompletionLevel>(level)),
                       1 + sequence % link::kMaxIovs);
        if (!expected) network.settle();
        const Posted& received = bob.receive(bytes + 10, for_tag(7), 1 + sequence % 5);
        network.settle();
        ASSERT_TRUE(received.holds(bytes, sequence));
        EXPECT_EQ(sent.status(), Status::kOk);
        EXPECT_EQ(sent.completion().bytes, bytes);
      }
    }
  }
  EXPECT_EQ(alice.counter("messages_sent"), sequence);
  EXPECT_EQ(bob.counter("messages_received"), sequence);
  EXPECT_EQ(alice.counter("message_bytes_sent"), bob.counter("message_bytes_received"));
  EXPECT_EQ(bob.counter("unexpected_messages"), sequence / 2);
  EXPECT_EQ(alice.counter("rendezvous_sends"), 16U);
  EXPECT_EQ(alice.counter("eager_sends"), sequence - 16);
}

TEST_F(Send, CompletionDescribesTheMessage) {
  for (const std::size_t bytes : {8, 100'000}) {
    message::SendRequest request = with_tag(0xfedc'ba98'7654'3210);
    request.remote_data = 0x8000'0000'0000'0001;
    request.ticket.flags = 99;
    const Posted& sent = carol.send(bob, bytes, 1, request);
    const Posted& received = bob.receive(bytes, {.tagged = true, .ignore = UINT64_MAX});
    network.settle();
    EXPECT_EQ(sent.completion().ticket.flags, 99U);
    EXPECT_EQ(received.completion().peer, carol.id());
    EXPECT_EQ(received.completion().tag, request.tag);
    EXPECT_EQ(received.completion().remote_data, request.remote_data);
    EXPECT_EQ(received.completion().buffer, received.memory.data());
  }
}

TEST_F(Send, NeedsNoIovecsAndNoOtherEndpoint) {
  const Posted& received = alice.receive(0, {}, 0);
  alice.send(alice, 0, 1, {}, 0);
  network.settle();
  EXPECT_TRUE(received.holds(0, 1));
  EXPECT_EQ(received.completion().remote_data, std::nullopt);
}

TEST_F(Send, SmallMessagesCompleteInTheCallWithSmallHeaders) {
  give_credit(network, bob, alice);
  EXPECT_TRUE(alice.send(bob, 8, 1, with_tag(1)).done());
  EXPECT_EQ(network.pending().back().header.size(), 14U);
  EXPECT_TRUE(alice.send(bob, 16 * kKiB, 2).done());
  EXPECT_EQ(alice.memory.bytes_in_use, 0U);
  message::SendRequest fullest = with_tag(1);
  fullest.remote_data = 1;
  EXPECT_FALSE(alice.send(bob, 16 * kKiB + 1, 3, fullest).done());
  EXPECT_EQ(network.pending().back().header.size(), 36U);
}

TEST_F(Send, WaitsForRoomInTheCarrier) {
  alice.port.room = false;
  EXPECT_EQ(alice.send(bob, 8, 1).result, PostResult::kTryAgain);
  EXPECT_EQ(alice.send(bob, kMiB, 1).result, PostResult::kTryAgain);
  alice.port.room = true;
  alice.send(bob, 8, 2);
  const Posted& received = bob.receive(8);
  network.settle();
  EXPECT_TRUE(received.holds(8, 2));
}

TEST_F(Send, EachLevelWaitsForWhatItPromises) {
  for (const bool inject : {false, true}) {
    const auto send = [&](CompletionLevel level) -> const Posted& {
      return alice.send(bob, 1000, 1, {{.level = level, .inject = inject}});
    };
    const Posted& transmitted = send(CompletionLevel::kTransmitted);
    const Posted& processed = send(CompletionLevel::kProcessed);
    const Posted& delivered = send(CompletionLevel::kDelivered);
    EXPECT_FALSE(transmitted.done() || processed.done() || delivered.done());
    network.settle(is_loan_return);
    EXPECT_FALSE(transmitted.done());
    EXPECT_EQ(processed.status(), Status::kOk);
    network.settle();
    EXPECT_EQ(transmitted.status(), Status::kOk);
    EXPECT_TRUE(bob.receive(1000).holds(1000, 1));
    EXPECT_TRUE(bob.receive(1000).holds(1000, 1));
    network.settle();
    EXPECT_FALSE(delivered.done());
    EXPECT_TRUE(bob.receive(1000).holds(1000, 1));
    network.settle();
    EXPECT_EQ(delivered.status(), Status::kOk);
  }
}

TEST_F(Send, IsGrantedAsSoonAsAnyFragmentMatches) {
  const Posted& received = bob.receive(kMiB);
  alice.send(bob, kMiB, 1);
  network.settle([](const FakeNetwork::Event& event) {
    return event.type() == wire::RecordType::kMessage && event.offset == 0;
  });
  EXPECT_FALSE(received.done());
  EXPECT_TRUE(has_pattern(ByteView(received.memory).subspan(9000), 1, 9000));
  network.settle();
  EXPECT_TRUE(received.holds(kMiB, 1));
}

TEST_F(Send, ReceiveMayComeWhileTheMessageIsHalfStored) {
  alice.send(bob, 50'000, 1);
  network.settle(is_later_fragment);
  const Posted& received = bob.receive(50'000);
  EXPECT_FALSE(received.done());
  network.settle();
  EXPECT_TRUE(received.holds(50'000, 1));
}

TEST_F(Send, TruncationFillsTheBufferAndReportsTheRest) {
  for (const std::size_t bytes : {100, 40'000, 200'000}) {
    for (const std::size_t room : {std::size_t{0}, bytes / 4, bytes - 1}) {
      for (const bool expected : {true, false}) {
        const Posted& sent = alice.send(bob, bytes, room);
        if (!expected) network.settle();
        const Posted& received = bob.receive(room);
        network.settle();
        EXPECT_EQ(sent.status(), Status::kOk);
        EXPECT_EQ(received.status(), Status::kTruncated);
        EXPECT_EQ(received.completion().bytes, room);
        EXPECT_EQ(received.completion().overflow_bytes, bytes - room);
        EXPECT_TRUE(has_pattern(received.memory, room));
      }
    }
  }
}

TEST_F(Send, GrantNamesOnlyTheBytesThatFit) {
  give_credit(network, bob, alice);
  bob.receive(60 * kKiB + 100);
  alice.send(bob, kMiB, 1);
  network.settle(records_of(wire::RecordType::kBulk));
  ASSERT_EQ(network.pending().size(), 1U);
  EXPECT_EQ(network.pending().front().bytes, 100U);
  EXPECT_TRUE(network.pending().front().loan->bulk);
}

TEST_F(Send, OrderHoldsAcrossTheWrapOfTheRecordNumber) {
  constexpr std::uint32_t kMessages = 2 * -wire::kFirstRecordNumber;
  const auto size = [](std::uint32_t index) -> std::size_t { return index % 50 == 0 ? 70'000 : index; };
  std::vector<const Posted*> receives;
  for (std::uint32_t index = 0; index < kMessages; ++index) {
    alice.send(bob, size(index), index);
    receives.push_back(&bob.receive(size(index)));
  }
  network.settle();
  for (std::uint32_t index = 0; index < kMessages; ++index)
    ASSERT_TRUE(receives[index]->holds(size(index), index));
  EXPECT_GT(bob.counter("stashed_fragments"), 0U);
}

// A long range whose middle is one piece of memory, mapped over and over.
class FoldedMemory {
 public:
  static constexpr std::size_t kPieceBytes = kMiB;

  explicit FoldedMemory(std::size_t bytes) : file_(memfd_create("folded", MFD_CLOEXEC)) {
    EXPECT_EQ(ftruncate(file_.get(), kPieceBytes), 0);
    iov = {mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
           bytes};
    for (std::size_t offset = kPieceBytes; offset + kPieceBytes < bytes; offset += kPieceBytes) {
      EXPECT_NE(mmap(piece(offset).data(), kPieceBytes, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED | MAP_POPULATE, file_.get(), 0),
                MAP_FAILED);
    }
  }
  ~FoldedMemory() { munmap(iov.iov_base, iov.iov_len); }

  ByteSpan piece(std::size_t offset) const {
    return {static_cast<std::byte*>(iov.iov_base) + offset, kPieceBytes};
  }

  iovec iov{};

 private:
  FileDescriptor file_;
};

TEST(LongSend, CrossesFourGibibytes) {
  constexpr std::size_t kBytes = 4098 * kMiB;
  constexpr std::array<std::size_t, 3> kDistinctPieces = {0, kMiB, kBytes - kMiB};
  FakeNetwork network({.max_fragment_bytes = 8 * kMiB, .lost_read_chance = 0});
  Node alice(network);
  Node bob(network);
  const FoldedMemory source(kBytes);
  const FoldedMemory destination(kBytes);
  for (const std::size_t offset : kDistinctPieces) fill_pattern(source.piece(offset), 1, offset);

  Posted sent;
  Posted received;
  alice.messenger.send({{.peer = bob.id(), .iovs = {&source.iov, 1}, .ticket = {&sent}}});
  bob.messenger.receive(
      {.iovs = {&destination.iov, 1}, .ticket = {.flags = reinterpret_cast<std::uintptr_t>(&received)}});
  network.settle();
  EXPECT_EQ(sent.completion().bytes, kBytes);
  EXPECT_EQ(received.status(), Status::kOk);
  EXPECT_EQ(received.completion().bytes, kBytes);
  for (const std::size_t offset : kDistinctPieces)
    EXPECT_TRUE(has_pattern(destination.piece(offset), 1, offset));
}

}  // namespace
}  // namespace spindrift::test
