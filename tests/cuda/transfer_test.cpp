// Messages, writes and reads between host and device memory.

#include <deque>
#include <fstream>

#include "cuda/ways.h"
#include "faults/inspection.h"

namespace spindrift::test {
namespace {

// Around each length at which a message or a copy is handled in another way.
constexpr std::array<std::size_t, 10> kLengths = {
    1, 257, 8 * kKiB, 8 * kKiB + 1, 64 * kKiB, 65 * kKiB, 256 * kKiB, 256 * kKiB + 1, kMiB + 3, 5 * kMiB};
constexpr std::array<std::pair<Place, Place>, 3> kRoutes = {
    {{Place::kHost, Place::kDevice}, {Place::kDevice, Place::kHost}, {Place::kDevice, Place::kDevice}}};
constexpr std::size_t kGuardBytes = 100;

template <typename Try>
void for_each_case(const Try& attempt) {
  std::uint64_t sequence = 0;
  for (const std::size_t bytes : kLengths) {
    for (const auto& [from, to] : kRoutes) {
      SCOPED_TRACE(testing::Message() << bytes << " bytes from " << int(from) << " to " << int(to));
      attempt(from, to, bytes, ++sequence);
    }
  }
}

void send(const Node& node, const Buffer& source, std::uint64_t tag = 0) {
  post([&] {
    return fi_tsend(node.endpoint, source.data(), source.size(), source.descriptor(), 0, tag, nullptr);
  });
}

void receive(const Node& node, const Buffer& destination, std::size_t bytes, std::uint64_t tag = 0) {
  must(fi_trecv(node.endpoint, destination.data(), bytes, destination.descriptor(), 0, tag, 0, nullptr));
}

void write(const Node& node, const Buffer& source, const Buffer& target) {
  post([&] {
    return fi_writedata(node.endpoint, source.data(), source.size(), source.descriptor(), source.size(), 0, 0,
                        target.key(), nullptr);
  });
}

void read(const Node& node, const Buffer& destination, const Buffer& target) {
  post([&] {
    return fi_read(node.endpoint, destination.data(), target.size(), destination.descriptor(), 0, 0,
                   target.key(), nullptr);
  });
}

void await_arrival(const Node& node) {
  const fi_msg_tagged any{.addr = 0};
  for (fi_cq_tagged_entry entry{};; node.next_error()) {
    must(fi_trecvmsg(node.endpoint, &any, FI_PEEK));
    if (fi_cq_read(node.queue, &entry, 1) == 1) return;
  }
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST_P(Ways, AMessageIsInPlaceAtItsCompletionAndItsSourceIsFree) {
  for_each_case([&](Place from, Place to, std::size_t bytes, std::uint64_t sequence) {
    Buffer source(*left, from, bytes, sequence);
    const Buffer destination(*right, to, bytes + kGuardBytes);
    receive(*right, destination, destination.size());
    send(*left, source);
    left->next();
    source.free_memory();
    EXPECT_EQ(right->next().len, bytes);
    EXPECT_TRUE(destination.holds(bytes, sequence));
  });
}

TEST_P(Ways, AnUnexpectedMessageWaitsForItsReceive) {
  for_each_case([&](Place from, Place to, std::size_t bytes, std::uint64_t sequence) {
    const Buffer source(*left, from, bytes, sequence);
    const Buffer destination(*right, to, bytes + kGuardBytes);
    send(*left, source);
    await_arrival(*right);
    receive(*right, destination, destination.size());
    EXPECT_EQ(right->next().len, bytes);
    EXPECT_TRUE(destination.holds(bytes, sequence));
    left->next();
  });
}

TEST_P(Ways, ATruncatedMessageFillsItsBufferAndNoMore) {
  for_each_case([&](Place from, Place to, std::size_t bytes, std::uint64_t sequence) {
    const Buffer source(*left, from, bytes * 3 / 2 + 1, sequence);
    const Buffer destination(*right, to, source.size());
    const bool unexpected = sequence % 2 == 0;
    if (!unexpected) receive(*right, destination, bytes);
    send(*left, source);
    if (unexpected) await_arrival(*right);
    if (unexpected) receive(*right, destination, bytes);
    const fi_cq_err_entry error = right->next_error();
    EXPECT_TRUE(error.err == FI_ETRUNC && error.len == bytes && error.olen == source.size() - bytes);
    EXPECT_TRUE(destination.holds(bytes, sequence));
    left->next();
  });
}

TEST_P(Ways, AWriteIsInPlaceAtEitherCompletion) {
  for_each_case([&](Place from, Place to, std::size_t bytes, std::uint64_t sequence) {
    const Buffer source(*left, from, bytes, sequence);
    const Buffer target(*right, to, bytes + kGuardBytes);
    write(*left, source, target);
    const bool initiator_first = sequence % 2 == 0;
    (initiator_first ? left : right)->next();
    EXPECT_TRUE(target.holds(bytes, sequence));
    (initiator_first ? right : left)->next();
  });
}

TEST_P(Ways, AReadIsInPlaceAtItsCompletion) {
  for_each_case([&](Place from, Place to, std::size_t bytes, std::uint64_t sequence) {
    const Buffer target(*right, from, bytes, sequence);
    const Buffer destination(*left, to, bytes + kGuardBytes);
    read(*left, destination, target);
    left->next();
    EXPECT_TRUE(destination.holds(bytes, sequence));
  });
}

TEST_P(Ways, AGibibyteTakesLittleHostMemory) {
  constexpr std::size_t kBytes = kSanitized ? 80 * kMiB : 1024 * kMiB;
  const Buffer near(*left, Place::kDevice, kBytes, 1);
  const Buffer far(*right, Place::kDevice, kBytes);
  const std::size_t usual_bytes = resident_bytes();
  const auto await = [&](const Node& node) {
    std::size_t most_bytes = 0;
    fi_cq_tagged_entry entry{};
    ssize_t result = -FI_EAGAIN;
    for (; result == -FI_EAGAIN; most_bytes = std::max(most_bytes, resident_bytes()))
      result = fi_cq_sread(node.queue, &entry, 1, nullptr, 10);
    must(result);
    EXPECT_TRUE(kSanitized || most_bytes < usual_bytes + 200 * kMiB) << most_bytes - usual_bytes;
  };
  send(*left, near);
  await_arrival(*right);
  receive(*right, far, kBytes);
  await(*right);
  EXPECT_TRUE(far.holds(kBytes, 1));
  left->next();

  near.fill(2);
  write(*left, near, far);
  await(*left);
  near.fill(Buffer::kUntouched);
  read(*left, near, far);
  await(*left);
  EXPECT_TRUE(near.holds(kBytes, 2));
}

// More of them at once than there are pinned buffers, with host memory between them.
TEST_P(Ways, MessagesMatchInTheOrderOfTheirSending) {
  std::deque<Buffer> sources;
  std::deque<Buffer> destinations;
  Random random(1);
  const auto any_place = [&] { return random.chance(0.7) ? Place::kDevice : Place::kHost; };
  for (std::uint64_t sequence = 0; sequence < 300; ++sequence) {
    sources.emplace_back(*left, any_place(), 1 + random.below(random.chance(0.8) ? 3000 : 400'000), sequence);
    destinations.emplace_back(*right, any_place(), sources.back().size() + kGuardBytes);
  }
  for (const Buffer& source : sources) send(*left, source);
  for (const Buffer& destination : destinations) receive(*right, destination, destination.size());
  for (std::size_t count = 0; count < sources.size(); ++count) right->next();
  for (std::uint64_t sequence = 0; sequence < sources.size(); ++sequence) {
    ASSERT_TRUE(destinations[sequence].holds(sources[sequence].size(), sequence)) << sequence;
    left->next();
  }
}

TEST_P(Ways, ShortWritesAndReadsActInOrder) {
  const Buffer target(*right, Place::kDevice, 4000);
  std::deque<Buffer> buffers;
  for (std::uint64_t sequence = 0; sequence < 20; ++sequence) {
    const Place place = sequence % 3 == 0 ? Place::kHost : Place::kDevice;
    write(*left, buffers.emplace_back(*left, place, target.size(), sequence), target);
    read(*left, buffers.emplace_back(*left, Place::kDevice, target.size()), target);
  }
  for (std::size_t count = 0; count < buffers.size(); ++count) left->next();
  for (std::uint64_t sequence = 0; sequence < 20; ++sequence)
    EXPECT_TRUE(buffers[2 * sequence + 1].holds(target.size(), sequence)) << sequence;
}

TEST_P(Ways, AFlagInHostMemoryShowsOnlyAfterTheDataBeforeIt) {
  const Buffer target(*right, Place::kDevice, 64);
  const Buffer flag(*right, Place::kHost, 8);
  const Buffer source(*left, Place::kHost, 64);
  const Buffer seen(*left, Place::kHost, 8);
  for (std::uint64_t sequence = 0; sequence < 50; ++sequence) {
    source.fill(sequence);
    for (const Buffer* next : {&target, &flag})
      post([&] { return fi_inject_write(left->endpoint, source.data(), next->size(), 0, 0, next->key()); });
    read(*left, seen, flag);
    left->next();
    ASSERT_TRUE(target.holds(64, sequence));
    ASSERT_TRUE(seen.holds(8, sequence));
  }
}

TEST_P(Ways, WritesThatLandAfterTheirWriterHasClosedAreReported) {
  constexpr std::size_t kWrites = 20;
  const Buffer target(*right, Place::kDevice, 8 * kWrites);
  const Buffer source(*left, Place::kHost, target.size(), 1);
  for (std::size_t at = 0; at < target.size(); at += 8)
    post([&] { return fi_inject_writedata(left->endpoint, source.data() + at, 8, at, 0, at, target.key()); });
  left->close(left->endpoint->fid);
  for (std::size_t at = 0; at < target.size(); at += 8) EXPECT_EQ(right->next().data, at);
  EXPECT_TRUE(target.holds(target.size(), 1));
}

// The first two allocations touch, and still no copy may span them.
TEST_P(Ways, AVectorMayMixAllocationsAndHostMemory) {
  const Buffer source(*left, Place::kDevice, 1024 + 512 + 70 + 600'000, 7);
  const std::array<Buffer, 4> pieces = {Buffer(*right, Place::kDevice, 1024),
                                        Buffer(*right, Place::kDevice, 512), Buffer(*right, Place::kHost, 70),
                                        Buffer(*right, Place::kDevice, 600'000)};
  std::array<iovec, pieces.size()> iovs{};
  std::array<void*, pieces.size()> descriptors{};
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    iovs[index] = {pieces[index].data(), pieces[index].size()};
    descriptors[index] = pieces[index].descriptor();
  }
  must(fi_trecvv(right->endpoint, iovs.data(), descriptors.data(), iovs.size(), 0, 0, 0, nullptr));
  send(*left, source);
  left->next();
  right->next();
  for (std::size_t offset = 0; const Buffer& piece : pieces)
    EXPECT_TRUE(piece.has(0, piece.size(), 7, std::exchange(offset, offset + piece.size())));

  source.fill(Buffer::kUntouched);
  receive(*left, source, source.size());
  post([&] {
    return fi_tsendv(right->endpoint, iovs.data(), descriptors.data(), iovs.size(), 0, 0, nullptr);
  });
  left->next();
  right->next();
  EXPECT_TRUE(source.holds(source.size(), 7));
}

TEST_P(Ways, AMultiReceiveBufferAndTheEndpointItselfAreServed) {
  const fi_addr_t self = left->insert(left->name());
  const Buffer source(*left, Place::kDevice, 300'001, 3);
  const Buffer shared(*left, Place::kDevice, 2 * source.size());
  const iovec room{shared.data(), shared.size()};
  void* descriptor = shared.descriptor();
  const fi_msg call{.msg_iov = &room, .desc = &descriptor, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
  must(fi_recvmsg(left->endpoint, &call, FI_MULTI_RECV));
  for (int count = 0; count < 2; ++count)
    post([&] {
      return fi_send(left->endpoint, source.data(), source.size(), source.descriptor(), self, nullptr);
    });
  for (int count = 0; count < 4; ++count) left->next();
  EXPECT_TRUE(shared.has(0, source.size(), 3) && shared.has(source.size(), source.size(), 3));
}

// The stand-in aborts if memory is freed under a copy.
class MidTransfer : public Ways {
 protected:
  static constexpr std::size_t kBytes = 100 * kMiB;

  void await_first_bytes(const Buffer& destination) {
    while (!destination.has(0, 1000, 1)) ASSERT_TRUE(left->idle() && right->idle());
  }

  Buffer near{*left, Place::kDevice, kBytes, 1};
  Buffer far{*right, Place::kDevice, kBytes};
};

TEST_P(MidTransfer, ASenderThatClosesHasItsMemoryBackAndFailsTheReceive) {
  receive(*right, far, kBytes);
  send(*left, near);
  await_first_bytes(far);
  must(fi_shutdown(left->endpoint, 0));
  near.free_memory();
  EXPECT_EQ(right->next_error().err, FI_ECONNRESET);
  far.free_memory();
}

TEST_P(MidTransfer, AReceiverThatClosesHasItsMemoryBackAndFailsTheSend) {
  receive(*right, far, kBytes);
  send(*left, near);
  await_first_bytes(far);
  right->close(right->endpoint->fid);
  far.free_memory();
  EXPECT_EQ(left->next_error().err, FI_ECONNRESET);
  near.free_memory();
}

TEST_P(MidTransfer, AClosedRegionIsWrittenNoMore) {
  write(*left, near, far);
  await_first_bytes(far);
  far.deregister();
  far.free_memory();
  EXPECT_EQ(left->next_error().err, FI_EKEYREJECTED);
}

TEST_P(MidTransfer, AFailedWriteLeavesNothingToLandLater) {
  const Buffer first(*right, Place::kDevice, 100'000);
  const iovec whole{near.data(), near.size()};
  void* descriptor = near.descriptor();
  const std::array<fi_rma_iov, 2> ranges = {
      {{0, first.size(), first.key()}, {0, kBytes - first.size(), far.key()}}};
  const fi_msg_rma call{
      .msg_iov = &whole, .desc = &descriptor, .iov_count = 1, .rma_iov = ranges.data(), .rma_iov_count = 2};
  post([&] { return fi_writemsg(left->endpoint, &call, FI_COMPLETION); });
  while (!far.has(0, 1000, 1, first.size())) ASSERT_TRUE(left->idle() && right->idle());
  far.deregister();
  EXPECT_EQ(left->next_error().err, FI_EKEYREJECTED);
  first.fill(Buffer::kUntouched);
  const Buffer byte(*left, Place::kHost, 1, 2);
  write(*left, byte, first);
  left->next();
  EXPECT_TRUE(first.holds(1, 2));
}

TEST_P(MidTransfer, AReadOfAClosedRegionEndsFromACopy) {
  read(*right, far, near);
  await_first_bytes(far);
  near.deregister();
  near.free_memory();
  right->next();
  EXPECT_TRUE(far.holds(kBytes, 1));
}

const auto kWays = testing::Values("udp", "shm", "lossy");
INSTANTIATE_TEST_SUITE_P(, Ways, kWays, [](const auto& way) { return way.param; });
INSTANTIATE_TEST_SUITE_P(, MidTransfer, kWays, [](const auto& way) { return way.param; });

}  // namespace
}  // namespace spindrift::test
