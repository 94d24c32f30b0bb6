#include <set>

#include "crypto/keyring.h"
#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

const Keyring* keyring(std::uint8_t secret) {
  static std::map<std::uint8_t, std::shared_ptr<const Keyring>> made;
  return made.try_emplace(secret, crypto::make_keyring({secret}).value()).first->second.get();
}

void expect_corruption_caught(RecordCluster& cluster) {
  cluster.fabric.faults() = {
      .duplication = 0.05, .reordering = 0.1, .corruption = 0.1, .max_packet_bytes = 3000};
  for (std::size_t bytes = 1; bytes < 300'000; bytes *= 3) {
    cluster.send(0, 1, bytes);
    cluster.send(1, 0, bytes);
  }
  cluster.finish();
  EXPECT_GT(cluster.counters(0).corrupt_packets, 5U);
  EXPECT_GT(cluster.counters(1).corrupt_packets, 5U);
}

TEST(Checksums, CatchCorruptionBothWaysWhenOneSideAsks) {
  RecordCluster cluster(1, {.checksums = true});
  cluster.fabric.options().checksums = false;
  cluster.add_host();
  expect_corruption_caught(cluster);
}

TEST(Keys, CatchCorruptionAcrossAChangeOfKey) {
  RecordCluster cluster(2, {.transport = {.keyring = keyring(1), .first_nonce = wire::kPacketsPerKey - 40}});
  expect_corruption_caught(cluster);
}

TEST(Protection, NoSingleFlippedBitGetsAPacketAccepted) {
  for (const Keyring* key : {keyring(1), static_cast<const Keyring*>(nullptr)}) {
    RecordCluster cluster(2, {.transport = {.keyring = key}, .checksums = true});
    Packets recorded;
    record_packets(cluster, 0, recorded);
    cluster.send(0, 1, 40);
    cluster.fabric.flush(0);
    for (std::size_t bit = 0; bit < 8 * recorded.at(0).size(); ++bit) {
      std::vector<std::byte> altered = recorded[0];
      altered[bit / 8] ^= std::byte{1} << bit % 8;
      inject(cluster, 1, altered);
    }
    EXPECT_EQ(cluster.counters(1).peers, 0U);
    EXPECT_FALSE(cluster.transport(1).wants_to_transmit());
    cluster.finish();
  }
}

TEST(Keys, NoPayloadShowsAndNoNonceRepeatsInResendsOrAfterAPause) {
  RecordCluster cluster(3, {.transport = {.keyring = keyring(1)}});
  Packets recorded;
  record_packets(cluster, 0, recorded);
  cluster.fabric.set_loss(0.2);
  for (std::size_t record = 0; record < 4; ++record) {
    cluster.transfer(0, 1 + record % 2, 100'000);
    cluster.fabric.run_for(3 * kSecond);
  }
  ASSERT_GT(cluster.counters(0).repairs, 10U);
  const std::vector<std::byte> telltale = make_pattern(16, 0, 1000);
  std::set<std::pair<std::uint64_t, std::uint64_t>> used;
  for (const auto& packet : recorded) {
    const auto seal = ByteReader(ByteView(packet).last(sizeof(wire::Seal))).read<wire::Seal>();
    EXPECT_TRUE(used.emplace(std::uint64_t{header_of(packet).pairing}, seal.nonce).second);
    EXPECT_TRUE(std::ranges::search(packet, telltale).empty());
  }
}

TEST(Keys, ReplaysAreDroppedEvenAfterAPauseAndReflectionsToo) {
  RecordCluster cluster(2, {.transport = {.keyring = keyring(1)}});
  Packets recorded;
  record_packets(cluster, 0, recorded);
  cluster.transfer(0, 1, 100'000);
  for (const std::uint64_t round : {1, 2}) {
    cluster.fabric.run_for(round == 1 ? kMillisecond : 3 * kSecond);
    for (const auto& packet : recorded) inject(cluster, 1, packet);
    EXPECT_EQ(cluster.counters(1).replayed_packets, round * recorded.size());
    EXPECT_FALSE(cluster.transport(1).wants_to_transmit());
  }
  const std::uint64_t own = cluster.fabric.host(0).directory.address(link::kSelf).incarnation;
  std::memcpy(&recorded[0][offsetof(wire::Header, destination)], &own, sizeof(own));
  inject(cluster, 0, recorded[0]);
  EXPECT_EQ(cluster.counters(0).corrupt_packets, 1U);
}

TEST(Keys, AnotherKeyOrNoneGetsNothingInAndNoAnswer) {
  for (const Keyring* other : {keyring(2), static_cast<const Keyring*>(nullptr)}) {
    RecordCluster cluster(1, {.transport = {.keyring = keyring(1)}});
    cluster.fabric.options().transport.keyring = other;
    cluster.add_host();
    const std::size_t record = cluster.send(1, 0, 100);
    cluster.fabric.run_for(kSecond);
    EXPECT_EQ(cluster.missing_bytes(record), 100U);
    EXPECT_GT(cluster.counters(0).corrupt_packets, 0U);
    EXPECT_EQ(cluster.counters(0).peers + cluster.counters(0).packets_sent, 0U);
  }
}

TEST(ReplayWindow, AgreesWithASetWithinItsReach) {
  transport::ReplayWindow window(100);
  std::set<std::uint64_t> seen;
  Random random(1);
  for (std::uint64_t step = 0, front = 0; step < 50'000; ++step) {
    front += random.chance(0.001) ? random.below(20'000) : random.below(3);
    const std::uint64_t nonce = front - std::min<std::uint64_t>(front, random.below(1U << random.below(15)));
    const bool too_old = nonce + 8000 < window.end();
    const bool fresh = nonce >= 100 && !seen.contains(nonce);
    const bool admitted = window.admit(nonce);
    ASSERT_TRUE(admitted == fresh || (too_old && !admitted)) << step;
    if (admitted) seen.insert(nonce);
  }
}

}  // namespace
}  // namespace spindrift::test
