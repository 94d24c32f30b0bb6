#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "base/file_descriptor.h"
#include "base/random.h"
#include "shm/handshake.h"
#include "shm/harness.h"

namespace spindrift::shm::test {
namespace {

// A peer that writes its ring by hand.
class RawWriter {
 public:
  explicit RawWriter(const Address& reader)
      : socket_(dial(reader.locators[0]).value()),
        file_(Segment::create_file().value()),
        segment_(Segment::map(file_.get()).value()),
        hello_{.reader_incarnation = reader.incarnation, .writer = new_address()} {}

  void greet(int file = -1) {
    EXPECT_EQ(send_hello(socket_.get(), hello_, file < 0 ? file_.get() : file), 0);
  }
  int socket() const { return socket_.get(); }
  std::byte* body() const { return segment_.at(offset_) + sizeof(Mark); }
  std::uint32_t room_bytes() const { return kSegmentBytes - offset_; }

  void publish(Mark mark) {
    mark.sequence = sequence_++;
    mark_at(segment_.at(offset_)).store(mark);
    offset_ = mark.kind == Kind::kWrap ? kRingStart : offset_ + footprint(mark);
  }

  void offer(const Offer::Extent& extent) {
    new (body()) Offer{.extent = extent};
    publish({.header_bytes = 8, .kind = Kind::kOffer});
  }

 private:
  PrivateDescriptor socket_;
  PrivateDescriptor file_;
  Segment segment_;
  Hello hello_;
  std::uint32_t sequence_ = kFirstSequence;
  std::uint32_t offset_ = kRingStart;
};

TEST(Malformed, RecordsAreCountedAndSkipped) {
  Node b;
  RawWriter writer(b.address);
  writer.greet();
  writer.publish({.header_bytes = 8, .kind = static_cast<Kind>(99)});
  writer.publish({.header_bytes = link::kMaxHeaderBytes + 1, .kind = Kind::kStart});
  writer.publish({.header_bytes = 1, .kind = Kind::kStart});  // the sink refuses this one
  writer.publish({.header_bytes = 8, .kind = Kind::kRest});
  std::memset(writer.body(), 0xff, 8);
  writer.publish({.payload_bytes = 1, .header_bytes = 8, .kind = Kind::kRest});
  writer.offer({.iov_count = 0});
  writer.offer({.iov_count = link::kMaxIovs + 1});
  writer.offer({.iov_count = 2, .iovs = {{{nullptr, SIZE_MAX}, {nullptr, 2}}}});
  writer.offer({.offset = UINT64_MAX, .iov_count = 1, .iovs = {{{nullptr, 2}}}});
  writer.publish({.header_bytes = 8, .kind = Kind::kStart});
  settle({&b});
  EXPECT_EQ(b.counter("malformed_records"), 9);
  EXPECT_EQ(b.completed, 1);
  EXPECT_TRUE(b.failures.empty());
}

TEST(Malformed, ARecordPastTheEndOfTheRingEndsThePeer) {
  Node b;
  RawWriter writer(b.address);
  writer.greet();
  for (int record = 0; record < 4; ++record) writer.publish({.payload_bytes = 65535, .kind = Kind::kStart});
  settle({&b});
  ASSERT_EQ(b.failures.size(), 1);
  EXPECT_EQ(b.failures.begin()->second, link::PeerFailure::kDied);
  EXPECT_EQ(b.notices.size(), 1);
  EXPECT_EQ(b.counter("malformed_records"), 4);
}

TEST(Malformed, RandomRecordsDoNoHarm) {
  Node b;
  RawWriter writer(b.address);
  writer.greet();
  Random random(1);
  constexpr std::array kKinds = {Kind{0}, Kind::kStart, Kind::kRest, Kind::kOffer, Kind::kUncached};
  for (int record = 0; record < 5000; ++record) {
    if (writer.room_bytes() < 4 * kKiB) writer.publish({.kind = Kind::kWrap});
    for (std::size_t at = 0; at < 512; at += 8) {
      const std::uint64_t word = random.next() | 1U << 31 | std::uint64_t{1} << 63;
      std::memcpy(writer.body() + at, &word, 8);
    }
    writer.publish({.payload_bytes = static_cast<std::uint16_t>(random.below(2000)),
                    .header_bytes = static_cast<std::uint8_t>(random.below(256)),
                    .kind = kKinds[random.below(kKinds.size())]});
    settle({&b});
  }
  EXPECT_GT(b.counter("malformed_records"), 4900);
  EXPECT_TRUE(b.failures.empty());
}

TEST(Malformed, BadCallersAreRefusedAndASilentOneHoldsNobodyUp) {
  Node b;
  RawWriter silent(b.address);
  RawWriter garbled(b.address);
  ASSERT_EQ(send(garbled.socket(), "hello", 5, 0), 5);
  RawWriter unsealed(b.address);
  const FileDescriptor file(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(file.get(), kSegmentBytes), 0);
  unsealed.greet(file.get());

  Node a;
  a.send(a.connect(b.address), 1, 8);
  settle({&b});
  EXPECT_TRUE(b.intact(1));
  EXPECT_EQ(b.counter("refused_connections"), 2);
  EXPECT_FALSE(readable(b.carrier->fd()));

  silent.greet();
  settle({&b});
  EXPECT_EQ(b.counter("peers"), 2);
}

TEST(Malformed, ProgressBeyondWhatWasWrittenReturnsNoLoan) {
  const Address other = new_address();
  const PrivateDescriptor door = listen_at(other.locators[0]).value();
  Node a;
  const link::PeerId peer = a.connect(other);
  const TestLoan& loan = a.lend(peer, 1, 100);
  const FileDescriptor socket(accept4(door.get(), nullptr, nullptr, SOCK_CLOEXEC));
  const Segment segment = Segment::map(receive_hello(socket.get()).file.get()).value();

  segment.control().progress.store({1000, kRingStart});
  settle({&a});
  EXPECT_EQ(loan.returns, 0);
  EXPECT_EQ(a.counter("malformed_records"), 1);

  // Nor does a wild offset lead the writer out of its ring.
  segment.control().progress.store({kFirstSequence + 1, UINT32_MAX});
  for (std::uint32_t id = 0; id < 10; ++id) a.send(peer, id, 64 * kKiB);
  EXPECT_FALSE(a.carrier->has_room(peer));
}

}  // namespace
}  // namespace spindrift::shm::test
