// Packets that are replayed, lost, damaged or made up on their way.

#include "faults/inspection.h"
#include "faults/steps.h"
#include "faults/tap.h"
#include "wire/packet.h"

namespace spindrift::test {
namespace {

constexpr std::uint64_t kTallyKey = 3;

// Runs over UDP, with each kind of protection.
class Wire : public Provider, public testing::WithParamInterface<std::string_view> {
 protected:
  Wire() {
    setenv("FI_SPINDRIFT_SHM", "off", 1);
    if (GetParam() == "key") scratch.use_key('1');
    if (GetParam() == "checksum") setenv("FI_SPINDRIFT_CHECKSUM", "on", 1);
  }

  Scratch scratch;
};
class GuardedWire : public Wire {};

const auto protection_name = [](const auto& protection) { return std::string(protection.param); };
INSTANTIATE_TEST_SUITE_P(, Wire, testing::Values("clear", "key"), protection_name);
INSTANTIATE_TEST_SUITE_P(, GuardedWire, testing::Values("checksum", "key"), protection_name);

// A pair whose left has sent messages and atomics, all of them recorded.
struct Conversation : TappedPair {
  Conversation() {
    right.expose(&tally, sizeof tally, kTallyKey);
    for (int round = 0; round < 5; ++round) expect_only_news();
    recorded = to_right.recording();
  }

  // A repeated message would take the new one's place, and a repeated atomic would show in the tally.
  void expect_only_news(fi_addr_t peer = 0) {
    pass_message(left, peer, right, rounds);
    EXPECT_EQ(count_up(left, peer, kTallyKey), rounds++);
  }

  void replay() const {
    for (const Bytes& packet : recorded) to_right.send(packet);
    for (int poll = 0; poll < 20; ++poll) EXPECT_TRUE(right.idle());
  }

  void restart(Node& node) {
    const Name before = node.name();
    node.close(node.endpoint->fid);
    second_life = open_endpoint(node, &before);
    node.endpoint = second_life.get();
    EXPECT_EQ(decode(node.name()).locators, decode(before).locators);
  }

  std::uint64_t tally = 0;
  std::uint64_t rounds = 0;
  std::vector<Bytes> recorded;
  ExtraEndpoint second_life;
};

void forget_peer(const Node& node) {
  fi_addr_t peer = 0;
  must(fi_av_remove(node.addresses, &peer, 1, 0));
}

TEST_P(Wire, AReceiverThatRestartsOnItsPortTakesNothingOld) {
  Conversation talk;
  talk.restart(talk.right);
  talk.replay();
  talk.expect_only_news(talk.left.insert(talk.right.name()));
}

TEST_P(Wire, ASendersEarlierLifeStaysDeadWhetherItIsRemovedOrInsertedAgain) {
  Conversation talk;
  talk.restart(talk.left);
  talk.replay();
  talk.expect_only_news();
  forget_peer(talk.right);
  talk.replay();
  talk.replay();
  talk.expect_only_news();
  talk.to_left.insert_into(talk.right);
  talk.replay();
  talk.expect_only_news();
}

TEST_P(Wire, ALivePeerThatIsRemovedAndInsertedAgainGoesOnWhereItWas) {
  Conversation talk;
  forget_peer(talk.left);
  forget_peer(talk.right);
  talk.replay();
  talk.to_right.insert_into(talk.left);
  talk.to_left.insert_into(talk.right);
  talk.replay();
  talk.expect_only_news();
  pass_message(talk.right, 0, talk.left, 0);
}

TEST_P(Wire, ASenderThatClosesFirstOutlastsLostAcks) {
  TappedPair pair;
  const Name sender = pair.left.name();
  pair.to_left.set_filter([packets = 0](Bytes&) mutable { return ++packets > 4; });
  must(fi_inject(pair.left.endpoint, make_pattern(100, 1).data(), 100, 0));
  testing::internal::CaptureStderr();
  pair.left.close(pair.left.endpoint->fid);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(scratch.counter(sender, "repairs"), 0U);

  Bytes received(100);
  for (int receive = 0; receive < 2; ++receive)
    must(fi_recv(pair.right.endpoint, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, &received));
  pair.right.next();
  EXPECT_TRUE(has_pattern(received, 1));
  EXPECT_TRUE(pair.right.idle());
}

TEST_P(Wire, AReceiverThatClosesFirstRepeatsItsLostAck) {
  TappedPair pair;
  pair.to_left.set_filter(
      [](Bytes& packet) { return ByteReader(packet).read<wire::Header>().has(wire::kClosing); });
  Bytes message = make_pattern(100, 1);
  Bytes received(message.size());
  must(fi_trecv(pair.right.endpoint, received.data(), received.size(), nullptr, 0, 0, 0, &received));
  send_with(*pair.left.endpoint, 0, message, 0, FI_TRANSMIT_COMPLETE);
  pair.right.next();
  EXPECT_TRUE(pair.left.idle());
  pair.right.close(pair.right.endpoint->fid);
  EXPECT_EQ(pair.left.next().op_context, message.data());
}

TEST_P(GuardedWire, DamageThatPassesTheUdpChecksumIsCaught) {
  TappedPair pair;
  const Name receiver = pair.right.name();
  for (Tap* tap : {&pair.to_left, &pair.to_right}) {
    tap->set_filter([random = Random(1)](Bytes& packet) mutable {
      if (random.below(8) == 0) packet[random.next() % packet.size()] ^= std::byte(1 << random.below(8));
      return true;
    });
  }
  for (std::uint64_t sequence = 0; sequence < 4; ++sequence)
    pass_message(pair.left, 0, pair.right, sequence, 300'000);
  pair.right.close(pair.right.endpoint->fid);
  EXPECT_GT(scratch.counter(receiver, "corrupt_packets"), 0U);
}

// It has the host, the port, the key if there is one, and packets that another endpoint took.
TEST_P(Wire, AStrangersPacketsCauseNoDeliveryNoAllocationAndNoAnswer) {
  std::vector<Bytes> packets = Conversation().recorded;
  Node target;
  const Name name = target.name();
  std::uint64_t tally = 0;
  target.expose(&tally, sizeof tally, kTallyKey);
  must(fi_trecv(target.endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0, UINT64_MAX, &target));
  const Tap stranger(name);
  Random random(1);
  const auto pester = [&](int count) {
    for (int sent = 0; sent < count; ++sent) {
      Bytes& packet = packets[sent % packets.size()];
      auto header = ByteReader(packet).read<wire::Header>();
      header.destination = sent % 64 == 0 ? 0 : decode(name).incarnation ^ std::uint64_t{1} << sent % 64;
      header.pairing = random.next();
      ByteWriter(packet).write(header);
      stranger.send(ByteView(packet).first(sent % 4 == 3 ? random.next() % packet.size() : packet.size()));
      ASSERT_TRUE(target.idle());
    }
  };
  pester(100);
  const std::int64_t before_bytes = heap_bytes();
  pester(5000);
  EXPECT_LT(heap_bytes() - before_bytes, 5000) << "a byte for each packet";

  target.close(target.endpoint->fid);
  EXPECT_EQ(tally, 0U);
  EXPECT_GT(scratch.counter(name, "stray_packets"), 3000U);
  for (const char* counter : {"peers", "packets_received", "packets_sent", "sends"})
    EXPECT_EQ(scratch.counter(name, counter), 0U) << counter;
}

TEST_P(Carriers, AnEndpointThatGuessesTheAddressGetsNoAccess) {
  Node target;
  Bytes memory = make_pattern(64, 1);
  target.expose(memory.data(), memory.size(), kTallyKey);
  must(fi_recv(target.endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, &target));
  Address guess = decode(target.name());
  guess.incarnation ^= 1;

  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "200ms", 1);
  const Node stranger;
  const fi_addr_t peer = stranger.insert(wire::encode_address(guess));
  Bytes loot(memory.size());
  must(fi_read(stranger.endpoint, loot.data(), loot.size(), nullptr, peer, 0, kTallyKey, &loot));
  must(fi_write(stranger.endpoint, loot.data(), loot.size(), nullptr, peer, 0, kTallyKey, &loot));
  fi_inject(stranger.endpoint, "", 0, peer);  // which may be refused already
  for (int access = 0; access < 2; ++access) stranger.next_error();
  EXPECT_TRUE(target.idle());
  EXPECT_TRUE(has_pattern(memory, 1));
  EXPECT_EQ(loot, Bytes(memory.size()));
}

}  // namespace
}  // namespace spindrift::test
