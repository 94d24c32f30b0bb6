#include "message/node.h"
#include "wire/record_access.h"
#include "wire/record_envelope.h"

namespace spindrift::test {
namespace {

using wire::RecordType;

Bytes header_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

Bytes header_of(wire::Envelope envelope, std::uint32_t turn = 0) {
  envelope.number = wire::kFirstRecordNumber + turn;
  wire::EnvelopeBuffer buffer;
  return header_of(wire::encode(envelope, buffer));
}

Bytes header_of(wire::Access access, const std::vector<wire::Range>& ranges) {
  access.number = wire::kFirstRecordNumber;
  for (const wire::Range& range : ranges) access.add(range);
  wire::AccessBuffer buffer;
  return header_of(wire::encode(access, buffer));
}

template <wire::FixedHeader Header>
Bytes header_of(const Header& header) {
  return header_of(wire::bytes_of(header));
}

class Malformed : public ThreeNodes {
 protected:
  static bool accepts(Node& node, const Node& from, const Bytes& header, std::uint64_t bytes = 0,
                      std::uint64_t offset = 0) {
    const Bytes payload(bytes);
    return node.messenger.on_fragment(from.id(), {header, offset, bytes, payload.data()});
  }

  bool bob_accepts(const Bytes& header, std::uint64_t bytes = 0, std::uint64_t offset = 0) {
    return accepts(bob, alice, header, bytes, offset);
  }

  void expect_no_harm() {
    alice.send(bob, 100'000, 1);
    const Posted& received = bob.receive(100'000);
    network.settle();
    EXPECT_TRUE(received.holds(100'000, 1));
  }
};

TEST_F(Malformed, UnknownTypesFlagsAndLengthsAreRejected) {
  const std::vector<Bytes> good = {header_of(wire::Envelope{.flags = wire::Envelope::kTagged}),
                                   header_of(wire::Envelope{.message_bytes = 1000}),
                                   header_of(wire::Credit{}),
                                   header_of(wire::CreditRecall{}),
                                   header_of(wire::CreditReturn{}),
                                   header_of(wire::Flush{.number = wire::kFirstRecordNumber}),
                                   header_of({.type = RecordType::kRead}, {{1, 0, 8}}),
                                   header_of({.type = RecordType::kLongWrite}, {{1, 0, 0}})};
  EXPECT_FALSE(bob_accepts({}));
  for (const Bytes& header : good) {
    EXPECT_FALSE(bob_accepts(header_of(ByteView(header).first(header.size() - 1))));
    Bytes changed = header;
    changed.push_back({});
    EXPECT_FALSE(bob_accepts(changed));
    changed = header;
    changed[1] |= std::byte{0x80};
    EXPECT_FALSE(bob_accepts(changed));
    for (const int type : {0, 16, 255}) {
      changed = header;
      changed[0] = static_cast<std::byte>(type);
      EXPECT_FALSE(bob_accepts(changed));
    }
    EXPECT_FALSE(bob_accepts(header, 1000));
    Node fresh(network);
    EXPECT_TRUE(accepts(fresh, carol, header));
    network.fail(fresh.id(), carol.id(), link::PeerFailure::kDied);
    EXPECT_FALSE(accepts(fresh, carol, header));
  }
  expect_no_harm();
}

TEST_F(Malformed, EnvelopesMustFitTheirFragmentTheirCreditAndTheirTurn) {
  const Bytes eager = header_of(wire::Envelope{.message_bytes = 1000, .first_bytes = 1000});
  EXPECT_FALSE(bob_accepts(eager, 0));
  EXPECT_FALSE(bob_accepts(eager, 1001));
  EXPECT_FALSE(bob_accepts(eager, 2, 999));
  EXPECT_FALSE(bob_accepts(eager, 2, UINT64_MAX));
  EXPECT_FALSE(bob_accepts(header_of(wire::Envelope{}), 8, 1));
  EXPECT_FALSE(bob_accepts(header_of(wire::Envelope{}, UINT32_MAX)));
  EXPECT_FALSE(bob_accepts(header_of(wire::Envelope{.message_bytes = kMiB, .first_bytes = kMiB}), 8));
  EXPECT_FALSE(
      bob_accepts(header_of(wire::Envelope{.message_bytes = 8 * kMiB, .first_bytes = 8 * kMiB}, 1), 8));
  expect_no_harm();
}

TEST_F(Malformed, LaterFragmentsAreHeldToTheFirstEnvelope) {
  EXPECT_TRUE(bob_accepts(header_of(wire::Envelope{.message_bytes = 1000, .first_bytes = 1000}), 600));
  const Bytes longer = header_of(wire::Envelope{.message_bytes = 9000, .first_bytes = 9000});
  EXPECT_FALSE(bob_accepts(longer, 100, 8000));
  EXPECT_FALSE(bob_accepts(longer, 600, 400));
}

TEST_F(Malformed, AccessesMustFitTheirRanges) {
  const Bytes& region = bob.expose(open_region(1), 100'000);
  const auto atomic = [](message::AtomicType type, int op) {
    return wire::Access{.type = RecordType::kAtomic,
                        .atomic_type = static_cast<std::uint8_t>(type),
                        .atomic_op = static_cast<std::uint8_t>(op)};
  };
  EXPECT_FALSE(bob_accepts(header_of({}, {{1, 0, 8}, {1, 8, 8}}), 9));
  EXPECT_FALSE(bob_accepts(header_of({.part = 1}, {{1, 0, 8}}), 8));
  EXPECT_FALSE(bob_accepts(header_of({}, {{1, 0, 8193}}), 8));
  EXPECT_FALSE(bob_accepts(header_of({.type = RecordType::kLongWrite}, {{1, 0, 9}, {1, 0, UINT64_MAX}}), 8));
  EXPECT_FALSE(bob_accepts(header_of(atomic(message::AtomicType::kUint64, 2), {{1, 0, 4}}), 4));
  EXPECT_FALSE(bob_accepts(header_of(atomic(message::AtomicType::kUint8, 2), {{1, 0, 4097}}), 4));
  EXPECT_FALSE(bob_accepts(header_of(atomic(message::AtomicType::kUint8, 99), {{1, 0, 4}}), 4));
  EXPECT_FALSE(bob_accepts(header_of(atomic(message::AtomicType::kFloat, 6), {{1, 0, 4}}), 4));
  Bytes five_ranges = header_of({.type = RecordType::kRead}, std::vector<wire::Range>(4, {1, 0, 1}));
  five_ranges.resize(five_ranges.size() + sizeof(wire::Range));
  EXPECT_FALSE(bob_accepts(five_ranges));
  EXPECT_TRUE(has_pattern(region, 1));
  expect_no_harm();
}

TEST_F(Malformed, IdsServeOnlyTheirPeerAndTheirGeneration) {
  const Posted& first = bob.receive(kMiB);
  alice.send(bob, kMiB, 1);
  network.settle(records_of(RecordType::kGrant));
  const Bytes grant_header = network.pending().at(0).header;
  wire::Grant grant = *wire::decode_fixed<wire::Grant>(grant_header);
  const Bytes bulk = header_of(wire::Bulk{.receive_id = grant.receive_id});
  EXPECT_FALSE(accepts(alice, carol, grant_header));
  EXPECT_FALSE(accepts(bob, carol, bulk, 8));
  EXPECT_FALSE(bob_accepts(bulk, 8, grant.bytes - 7));
  EXPECT_FALSE(accepts(alice, bob, header_of(wire::Answer{.operation_id = grant.operation_id})));
  EXPECT_FALSE(accepts(alice, bob, header_of(wire::Reply{.operation_id = grant.operation_id}), 8));
  ++grant.bytes;
  EXPECT_FALSE(accepts(alice, bob, header_of(grant)));
  network.settle();
  EXPECT_TRUE(first.holds(kMiB, 1));

  const Posted& second = bob.receive(kMiB);
  alice.send(bob, kMiB, 2);
  network.settle(records_of(RecordType::kGrant));
  EXPECT_FALSE(accepts(alice, bob, grant_header));
  EXPECT_FALSE(bob_accepts(bulk, 8));
  network.settle();
  EXPECT_TRUE(second.holds(kMiB, 2));
}

TEST_F(Malformed, AReadEndsOnlyWithItsBytesOrARefusal) {
  bob.expose(open_region(1), 8);
  const Posted& read = alice.read(bob, {{1, 0, 8}});
  wire::Access access;
  ASSERT_TRUE(wire::decode(network.pending().at(0).header, access));
  const std::uint32_t id = access.operation_id;
  EXPECT_FALSE(accepts(alice, bob, header_of(wire::Answer{.operation_id = id})));
  EXPECT_FALSE(accepts(alice, bob, header_of(wire::Answer{.operation_id = id, .verdict = wire::Verdict{9}})));
  EXPECT_FALSE(accepts(alice, bob, header_of(wire::Reply{.operation_id = id}), 9));
  EXPECT_FALSE(accepts(alice, bob, header_of(wire::Reply{.operation_id = id, .offset = 4}), 5));
  network.settle();
  EXPECT_TRUE(read.holds(8, 1));
}

// Real records with random damage, against endpoints that are busy. The sanitizers do most of the judging.
TEST(DamagedRecords, NeverTouchMemoryThatWasNotOffered) {
  std::size_t accepted = 0;
  std::size_t rejected = 0;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    FakeNetwork network({.seed = seed, .max_fragment_bytes = 30'000});
    std::array<Node, 2> nodes = {Node(network), Node(network)};
    const Bytes& read_only = nodes[1].expose({.key = 0, .remote_read = true}, 20'000);
    nodes[1].expose(open_region(1), 20'000, 3);
    for (const std::size_t bytes : {8, 4000, 10'000}) {
      nodes[0].send(nodes[1], 7 * bytes, 1, {{.level = CompletionLevel::kDelivered}});
      nodes[1].receive(7 * bytes);
      nodes[0].write(nodes[1], {{1, 0, bytes}, {1, bytes, bytes}}, 1);
      nodes[0].read(nodes[1], {{0, 0, bytes}});
      nodes[0].atomic(nodes[1], {{1, 0, 800}}, message::AtomicType::kInt64, message::AtomicOp::kSum, true,
                      Bytes(800));
    }
    Random random(seed);
    for (std::uint32_t steps = random.below(40); steps > 0; --steps) network.step();
    for (int attempt = 0; attempt < 200 && !network.pending().empty(); ++attempt) {
      FakeNetwork::Event event = network.pending()[random.next() % network.pending().size()];
      if (random.chance(0.8)) {
        event.header[random.next() % event.header.size()] ^= static_cast<std::byte>(1 << random.below(8));
      }
      if (random.chance(0.2)) event.offset ^= std::uint64_t{1} << random.below(64);
      const Bytes payload(random.chance(0.2) ? random.below(5000) : event.bytes);
      const link::Fragment fragment{event.header, event.offset, payload.size(), payload.data()};
      ++(nodes[event.to].messenger.on_fragment(event.from, fragment) ? accepted : rejected);
    }
    network.fail(seed % 2, 1 - seed % 2, link::PeerFailure::kDied);
    ASSERT_TRUE(has_pattern(read_only, 0)) << "seed " << seed;
  }
  EXPECT_GT(accepted, 1000U);
  EXPECT_GT(rejected, 1000U);
}

}  // namespace
}  // namespace spindrift::test
