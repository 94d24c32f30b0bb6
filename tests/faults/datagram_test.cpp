// FI_EP_DGRAM.

#include <optional>

#include "faults/inspection.h"
#include "faults/tap.h"
#include "wire/packet.h"

namespace spindrift::test {
namespace {

constexpr NodeOptions kDatagrams = {.caps = FI_MSG | FI_SOURCE, .type = FI_EP_DGRAM};

using Datagrams = Provider;

void send_datagram(const Node& from, std::size_t bytes, std::uint64_t sequence, fi_addr_t to = 0) {
  const Bytes message = make_pattern(bytes, sequence);
  post([&] { return fi_injectdata(from.endpoint, message.data(), bytes, sequence, to); });
}

// Returns its sequence, once it has checked the bytes.
std::uint64_t take_datagram(const Node& at, fi_addr_t* source = nullptr) {
  Bytes buffer(10'000);
  must(fi_recv(at.endpoint, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, &buffer));
  const fi_cq_tagged_entry entry = at.next(source);
  EXPECT_EQ(entry.flags, FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA);
  EXPECT_TRUE(entry.op_context == &buffer && has_pattern(ByteView(buffer).first(entry.len), entry.data));
  return entry.data;
}

TEST_F(Datagrams, AreListedAfterTheReliableEndpointWithWhatTheyHave) {
  const Info all = get_info(nullptr);
  ASSERT_TRUE(all->ep_attr->type == FI_EP_RDM && all->next != nullptr);
  const fi_info& info = *all->next;
  EXPECT_EQ(info.ep_attr->type, FI_EP_DGRAM);
  EXPECT_EQ(info.caps, FI_MSG | FI_SEND | FI_RECV | FI_SOURCE | FI_LOCAL_COMM | FI_REMOTE_COMM);
  EXPECT_EQ(info.tx_attr->msg_order, 0U);

  const Info hints(fi_dupinfo(&info));
  EXPECT_TRUE(get_info(hints.get()));
  ++hints->ep_attr->max_msg_size;
  EXPECT_FALSE(get_info(hints.get()));
  --hints->ep_attr->max_msg_size;
  hints->caps |= FI_TAGGED;
  EXPECT_FALSE(get_info(hints.get()));
}

TEST_F(Datagrams, CarryUpToOnePacketAndNameTheirSender) {
  const Pair pair(kDatagrams);
  const Node stranger(kDatagrams);
  const std::size_t most_bytes = pair.left.info->ep_attr->max_msg_size;
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{1}, std::size_t{1000}, most_bytes}) {
    send_datagram(pair.left, bytes, bytes + 1);
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    EXPECT_EQ(take_datagram(pair.right, &source), bytes + 1);
    EXPECT_EQ(source, 0U);
  }
  const Bytes too_long(most_bytes + 1);
  EXPECT_EQ(fi_send(pair.left.endpoint, too_long.data(), too_long.size(), nullptr, 0, nullptr), -FI_EMSGSIZE);

  send_datagram(stranger, 10, 5, stranger.insert(pair.right.name()));
  fi_addr_t source = 0;
  EXPECT_EQ(take_datagram(pair.right, &source), 5U);
  EXPECT_EQ(source, FI_ADDR_NOTAVAIL);
}

TEST_F(Datagrams, GatherScatterTruncateAndCancel) {
  const Pair pair(kDatagrams);
  Bytes message = make_pattern(300, 1);
  Bytes buffer(201);
  const std::array<iovec, 2> from = {{{message.data(), 7}, {&message[7], 293}}};
  const std::array<iovec, 2> to = {{{buffer.data(), 150}, {&buffer[150], 50}}};
  must(fi_recvv(pair.right.endpoint, to.data(), nullptr, to.size(), FI_ADDR_UNSPEC, &buffer));
  must(fi_sendv(pair.left.endpoint, from.data(), nullptr, from.size(), 0, &message));
  EXPECT_EQ(pair.left.next().op_context, &message);
  const fi_cq_err_entry error = pair.right.next_error();
  EXPECT_TRUE(error.err == FI_ETRUNC && error.len == 200 && error.olen == 100);
  EXPECT_EQ(first_mismatch(buffer, 1), 200U);

  must(fi_recv(pair.right.endpoint, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, &buffer));
  must(fi_cancel(&pair.right.endpoint->fid, &buffer));
  EXPECT_EQ(pair.right.next_error().err, FI_ECANCELED);
}

TEST_F(Datagrams, RefuseWhatOnlyReliableEndpointsDo) {
  const Node datagrams(kDatagrams);
  const Node reliable;
  EXPECT_EQ(fi_inject(datagrams.endpoint, "", 0, datagrams.insert(reliable.name())), -FI_EADDRNOTAVAIL);
  EXPECT_EQ(fi_inject(reliable.endpoint, "", 0, reliable.insert(datagrams.name())), -FI_EADDRNOTAVAIL);
  EXPECT_EQ(fi_tinject(datagrams.endpoint, "", 0, 0, 0), -FI_ENOSYS);
  EXPECT_EQ(fi_inject_write(datagrams.endpoint, "", 0, 0, 0, 0), -FI_ENOSYS);
  const iovec nothing{};
  const fi_msg empty{.msg_iov = &nothing, .iov_count = 1};
  EXPECT_EQ(fi_sendmsg(datagrams.endpoint, &empty, FI_DELIVERY_COMPLETE), -FI_EBADFLAGS);
  EXPECT_EQ(fi_recvmsg(datagrams.endpoint, &empty, FI_MULTI_RECV), -FI_EBADFLAGS);
}

// A sender, and a receiver behind a tap that passes nothing on by itself.
class HeldDatagrams : public Provider {
 protected:
  void open() {
    sender.emplace(kDatagrams);
    receiver.emplace(kDatagrams);
    name = receiver->name();
    tap.set_filter([](Bytes& /*packet*/) { return false; });
    tap.stand_before(name);
    sender->insert(tap.name());
  }

  Bytes packet_of(std::uint64_t sequence) {
    const std::size_t earlier = tap.recording().size();
    send_datagram(*sender, 100, sequence);
    while (tap.recording().size() == earlier) std::this_thread::yield();
    return tap.recording().back();
  }

  std::uint64_t counted(std::string_view counter) {
    receiver.reset();
    return scratch.counter(name, counter);
  }

  Scratch scratch;
  Tap tap;
  Name name{};
  std::optional<Node> sender;
  std::optional<Node> receiver;
};

TEST_F(HeldDatagrams, AreNotSentAgainAndNeedTheIncarnation) {
  open();
  packet_of(1);
  Bytes stray = packet_of(2);
  stray[offsetof(wire::Header, destination)] ^= std::byte{1};
  tap.send(stray);
  const Bytes good = packet_of(3);
  for (std::size_t bytes = 0; bytes < good.size(); bytes += 10) tap.send(ByteView(good).first(bytes));
  tap.send(good);
  EXPECT_EQ(take_datagram(*receiver), 3U);
  EXPECT_EQ(tap.recording().size(), 3U);
  EXPECT_EQ(counted("stray_packets"), 1U);
  EXPECT_EQ(counted("malformed_packets"), (good.size() + 9) / 10);
}

TEST_F(HeldDatagrams, UnderAKeyAreHiddenAndTakenOnceAndUnchanged) {
  scratch.use_key('1');
  open();
  const Bytes first = packet_of(1);
  EXPECT_TRUE(std::ranges::search(first, make_pattern(8, 1)).empty());
  const Bytes second = packet_of(2);
  for (std::size_t at = 0; at < first.size(); at += 3) {
    Bytes changed = first;
    changed[at] ^= std::byte{0x40};
    tap.send(changed);
  }
  for (const Bytes& packet : {second, second, first, first, packet_of(3)}) tap.send(packet);
  for (const std::uint64_t sequence : {2, 1, 3}) EXPECT_EQ(take_datagram(*receiver), sequence);
  EXPECT_EQ(counted("replayed_packets"), 2U);
}

TEST_F(HeldDatagrams, WithChecksumsAreDroppedWhenDamaged) {
  setenv("FI_SPINDRIFT_CHECKSUM", "on", 1);
  open();
  Bytes damaged = packet_of(1);
  damaged[100] ^= std::byte{1};
  tap.send(damaged);
  tap.send(packet_of(2));
  EXPECT_EQ(take_datagram(*receiver), 2U);
  EXPECT_EQ(counted("corrupt_packets"), 1U);
}

}  // namespace
}  // namespace spindrift::test
