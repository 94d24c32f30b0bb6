#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

std::vector<std::byte> capture_first_packet(RecordCluster& cluster) {
  std::vector<std::byte> captured;
  cluster.fabric.faults().drops = [&](std::size_t, ByteView packet) {
    captured.assign(packet.begin(), packet.end());
    return true;
  };
  cluster.send(0, 1, 100);
  cluster.fabric.flush(0);
  cluster.fabric.faults().drops = nullptr;
  return captured;
}

TEST(Peers, BothSidesMakeFirstContactAtOnceUnderLoss) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    RecordCluster cluster(6, {.seed = seed});
    cluster.fabric.set_loss(0.2);
    for (std::size_t pair = 0; pair < 36; ++pair) {
      if (pair / 6 != pair % 6) cluster.send(pair / 6, pair % 6, 20'000);
    }
    cluster.finish();
    EXPECT_EQ(cluster.counters(0).stray_packets, 0U);
    EXPECT_EQ(cluster.counters(0).peers, 5U);
  }
}

TEST(Peers, PacketsFitTheSmallerInterface) {
  RecordCluster cluster(1, {.packet_bytes = 8972});
  cluster.fabric.options().packet_bytes = 1472;
  cluster.add_host();
  cluster.transfer(0, 1, kMiB);
  EXPECT_EQ(cluster.counters(0).repairs, 0U);
}

TEST(Peers, AnIdleOneGivesUpItsStateAndItsTimersAndComesBack) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, kMiB);
  cluster.fabric.run_for(2 * kSecond);
  for (const std::size_t host : {0, 1}) {
    EXPECT_EQ(cluster.transport(host).active_peers(), 0U);
    EXPECT_EQ(cluster.transport(host).next_deadline(), kNever);
  }
  cluster.transfer(0, 1, kMiB);
  cluster.transfer(1, 0, kMiB);
  EXPECT_LE(sizeof(transport::Peer), 256U);
}

TEST(Peers, ASilentOneFailsAfterTheTimeoutAndOthersGoOn) {
  RecordCluster cluster(3, {.transport = {.peer_timeout_ns = 2 * kSecond}});
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 100 * kSecond;
  const Nanos start = cluster.fabric.now();
  cluster.send(0, 1, 8);
  cluster.send(0, 1, 4 * kMiB);
  const std::size_t other = cluster.send(0, 2, kMiB);
  ASSERT_TRUE(cluster.fabric.run_until([&] { return !cluster.failures.empty(); }));
  EXPECT_NEAR(static_cast<double>(cluster.fabric.now() - start), 2.2 * kSecond, 0.2 * kSecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kTimedOut});
  EXPECT_EQ(cluster.loans_failed, 1U);
  EXPECT_EQ(cluster.loans_out, 0U);
  EXPECT_EQ(cluster.missing_bytes(other), 0U);
  EXPECT_TRUE(cluster.transport(0).drained());
}

TEST(Peers, TimeInWhichWeWereStoppedIsNotHeldAgainstThem) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = 2 * kSecond}});
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 11 * kSecond;
  cluster.send(0, 1, kMiB);
  cluster.fabric.run_for(kMillisecond);
  cluster.fabric.host(0).paused_until = cluster.fabric.now() + 10 * kSecond;
  cluster.finish();
  EXPECT_TRUE(cluster.failures.empty());
}

TEST(Peers, AGoodbyeRepeatsTheLastAck) {
  RecordCluster cluster(2);
  cluster.fabric.faults().drops = [](std::size_t from, ByteView packet) {
    return from == 1 && !header_of(packet).has(wire::kClosing);
  };
  const std::size_t record = cluster.send(0, 1, 20'000);
  cluster.fabric.run_until([&] { return cluster.missing_bytes(record) == 0; });
  cluster.transport(1).say_goodbye(cluster.fabric.now());
  cluster.finish();
  EXPECT_EQ(cluster.loans_failed, 0U);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kClosed});
}

TEST(Peers, AGoodbyeThatLeavesMessagesBehindIsAFailure) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.transport(0).say_goodbye(cluster.fabric.now(), false);
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kDied});
}

TEST(Peers, ALoanToOneThatHasFailedComesBackWhenItIsAbandonedAgain) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.transport(0).abandon(cluster.fabric.peer(0, 1));
  cluster.send(0, 1, 100'000);
  cluster.transport(0).abandon(cluster.fabric.peer(0, 1));
  EXPECT_EQ(cluster.loans_failed, 1U);
}

TEST(Peers, AGoodbyeReachesOneThatHasNotAnsweredYet) {
  RecordCluster cluster(2);
  cluster.send(0, 1, 100);
  cluster.fabric.flush(0);
  cluster.transport(0).say_goodbye(cluster.fabric.now());
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kClosed});
}

TEST(Peers, AGoodbyeIsRepeatedUntilItIsAnswered) {
  RecordCluster cluster(2);
  const Nanos cut_until = cluster.fabric.now() + 200 * kMillisecond;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView) {
    return from == 1 && cluster.fabric.now() < cut_until;
  };
  const std::size_t record = cluster.send(0, 1, 20'000);
  cluster.fabric.run_until([&] { return cluster.missing_bytes(record) == 0; });
  cluster.transport(1).say_goodbye(cluster.fabric.now());
  cluster.finish();
  EXPECT_EQ(cluster.loans_failed, 0U);
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(cluster.transport(1).active_peers(), 0U);
}

TEST(Peers, AGoodbyeAmidUnfinishedDataIsNoFailure) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.transfer(1, 0, 100);
  for (int count = 0; count < 4; ++count) cluster.send(0, 1, 20'000);
  cluster.transport(0).say_goodbye(cluster.fabric.now());
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kClosed});
}

TEST(Peers, AGoodbyeEndsWithItsFirstAnswerFromOneThatWasNeverHeardOrHadGivenUp) {
  for (const bool has_given_up : {false, true}) {
    RecordCluster cluster(2);
    if (has_given_up) {
      cluster.transfer(0, 1, 100);
      cluster.transport(1).disown(cluster.fabric.peer(1, 0));
    }
    cluster.transport(0).watch(cluster.fabric.peer(0, 1));
    cluster.transport(0).say_goodbye(cluster.fabric.now());
    cluster.fabric.run_for(500 * kMicrosecond);
    EXPECT_EQ(cluster.transport(0).active_peers(), 0U) << has_given_up;
  }
}

TEST(Peers, AGoodbyeThatIsNeverAnsweredEndsWithinASecond) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.fabric.set_loss(1);
  cluster.transport(1).say_goodbye(cluster.fabric.now());
  EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.transport(1).active_peers() == 0; }, kSecond));
}

TEST(Peers, OneThatWasGivenUpIsToldWhenItReturns) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.fabric.run_for(kSecond);
  cluster.transport(0).disown(cluster.fabric.peer(0, 1));
  cluster.fabric.run_for(100 * kSecond);
  EXPECT_TRUE(cluster.failures.empty());
  cluster.send(1, 0, 20'000);
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kDied});
  EXPECT_EQ(cluster.loans_failed, 1U);
}

TEST(Peers, OneWhoseDataWasDroppedIsToldThoughItNeverAsks) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = 2 * kSecond}});
  cluster.transfer(0, 1, 100);
  cluster.fabric.set_loss(1);
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(60 * kSecond);
  cluster.fabric.set_loss(0);
  cluster.fabric.run_for(10 * kSecond);
  EXPECT_EQ(cluster.failures, (std::vector{link::PeerFailure::kTimedOut, link::PeerFailure::kGaveUp}));
  cluster.fabric.run_for(30 * kSecond);
  EXPECT_EQ(cluster.transport(0).next_deadline(), kNever);
}

// Returns the first ping of host 0, which waits for host 1.
std::vector<std::byte> await_ping(RecordCluster& cluster, bool peer_hears) {
  std::vector<std::byte> ping;
  cluster.transfer(0, 1, 100);
  cluster.waiting = true;
  cluster.fabric.faults().drops = [&ping, peer_hears](std::size_t from, ByteView packet) {
    if (from == 0 && header_of(packet).has(wire::kPing)) ping.assign(packet.begin(), packet.end());
    return !peer_hears;
  };
  EXPECT_TRUE(cluster.fabric.run_until([&] { return !ping.empty(); }, 1500 * kMillisecond));
  cluster.fabric.faults().drops = [peer_hears](std::size_t, ByteView) { return !peer_hears; };
  return ping;
}

TEST(Refusals, OneThatQuotesOurPingEndsThePeerAtOnce) {
  RecordCluster cluster(2);
  const std::vector<std::byte> ping = await_ping(cluster, false);
  cluster.transport(0).handle_refusal(ping, cluster.fabric.now());
  cluster.fabric.run_for(50 * kMillisecond);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kDied});
}

TEST(Refusals, AStrayOneEndsNothing) {
  RecordCluster cluster(2);
  std::vector<std::byte> ping = await_ping(cluster, false);
  cluster.transport(0).handle_refusal(ByteView(ping).first(8), cluster.fabric.now());
  ping[offsetof(wire::Header, pairing)] ^= std::byte{1};
  cluster.transport(0).handle_refusal(ping, cluster.fabric.now());
  cluster.fabric.run_for(kSecond);
  EXPECT_TRUE(cluster.failures.empty());
}

TEST(Refusals, APeerThatAnswersOverrulesOne) {
  RecordCluster cluster(2);
  const std::vector<std::byte> ping = await_ping(cluster, true);
  cluster.transport(0).handle_refusal(ping, cluster.fabric.now());
  cluster.fabric.run_for(kSecond);
  EXPECT_TRUE(cluster.failures.empty());
}

TEST(Keepalives, OneLivingSpineOfSixteenEachWayIsEnoughAtAnyRoundTrip) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const Nanos delay_ns = seed % 2 == 0 ? 150 * kMillisecond : 2 * kMicrosecond;
    RecordCluster cluster(
        2, {.seed = seed, .spines = 16, .packet_bytes = 8972, .spine = {.delay_ns = delay_ns}});
    std::array<std::size_t, 2> living{};
    cluster.transfer(0, 1, 100);
    cluster.fabric.run_for(kSecond);
    // Those that carried the first packets, so that some port is known to lead there.
    for (std::size_t spine = 0; spine < 32; ++spine) {
      if (cluster.fabric.spine(spine / 2, spine % 2 == 1).carried_bytes > 0) living[spine % 2] = spine / 2;
    }
    for (std::size_t spine = 0; spine < 32; ++spine) {
      cluster.fabric.spine(spine / 2, spine % 2 == 1).max_packet_bytes =
          living[spine % 2] == spine / 2 ? 1400 : 0;
    }
    cluster.waiting = true;
    cluster.fabric.run_for(300 * kSecond);
    const std::size_t record = cluster.send(0, 1, 100'000);
    EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.missing_bytes(record) == 0; }, 300 * kSecond))
        << seed;
    EXPECT_TRUE(cluster.failures.empty()) << seed;
  }
}

TEST(Keepalives, AnAwaitedPeerThatWasNeverMetTimesOut) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = 8 * kSecond}});
  cluster.fabric.set_loss(1);
  cluster.waiting = true;
  const Nanos start = cluster.fabric.now();
  cluster.transport(0).watch(cluster.fabric.peer(0, 1));
  ASSERT_TRUE(cluster.fabric.run_until([&] { return !cluster.failures.empty(); }));
  EXPECT_NEAR(static_cast<double>(cluster.fabric.now() - start), 8.25 * kSecond, 0.25 * kSecond);
}

TEST(Keepalives, AQuietPeerSurvivesMinutesOfLossAStopAndACut) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.waiting = true;
  cluster.fabric.set_loss(0.2);
  cluster.fabric.run_for(600 * kSecond);
  cluster.fabric.host(1).paused_until = cluster.fabric.now() + 5 * kSecond;
  cluster.fabric.run_for(10 * kSecond);
  cluster.fabric.set_loss(1);
  cluster.send(1, 0, kMiB);
  cluster.fabric.run_for(3 * kSecond);
  cluster.fabric.set_loss(0);
  cluster.finish();
  EXPECT_TRUE(cluster.failures.empty());
  EXPECT_GT(cluster.counters(0).keepalives + cluster.counters(1).keepalives, 60U);

  cluster.waiting = false;
  cluster.fabric.run_for(20 * kSecond);
  EXPECT_EQ(cluster.transport(0).next_deadline(), kNever);
}

TEST(Keepalives, ShortWaitsWithPausesStillFindADeadPeer) {
  RecordCluster cluster(2);
  cluster.fabric.set_loss(1);
  for (int half_second = 0; half_second < 130; ++half_second) {
    cluster.waiting = half_second % 8 == 0;
    if (cluster.waiting) cluster.transport(0).watch(cluster.fabric.peer(0, 1));
    cluster.fabric.run_for(kSecond / 2);
  }
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kTimedOut});
}

TEST(Keepalives, WithoutATimeoutNobodyFails) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = kNever}});
  cluster.waiting = true;
  cluster.fabric.set_loss(1);
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(3600 * kSecond);
  cluster.fabric.set_loss(0);
  cluster.finish();
  EXPECT_TRUE(cluster.failures.empty());
}

// Host 0 meets the others one by one, and forgets each when it has closed.
TEST(Forgetting, AReplayNeverLooksNewAndNewcomersGetInByAChallenge) {
  constexpr std::size_t kVisitors = 8;
  RecordCluster cluster(kVisitors + 1, {.transport = {.tombstones = 2}});
  Packets recorded;
  link::PeerDirectory& directory = cluster.fabric.host(0).directory;
  for (std::size_t visitor = 1; visitor <= kVisitors; ++visitor) {
    record_packets(cluster, visitor, recorded);
    cluster.transfer(visitor, 0, 20'000);
    cluster.transport(visitor).say_goodbye(cluster.fabric.now());
    cluster.fabric.run_for(kMillisecond);
    const link::PeerId id = cluster.fabric.peer(0, visitor);
    cluster.transport(0).forget(id);
    directory.release(id);
  }
  EXPECT_EQ(cluster.failures.size(), kVisitors);
  EXPECT_GT(cluster.counters(0).challenges, 0U);

  cluster.fabric.faults().drops = nullptr;
  const std::uint64_t accepted = cluster.counters(0).packets_received;
  for (const auto& packet : recorded) inject(cluster, 0, packet);
  cluster.fabric.run_for(kSecond);
  EXPECT_EQ(cluster.counters(0).packets_received, accepted);
  EXPECT_EQ(directory.size(), 2U);
}

TEST(Forgetting, AnAckForAForgottenPairingIsNotTakenForTheNextOne) {
  RecordCluster cluster(2, {.transport = {.first_sequence = 7}});
  Packets held;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView packet) {
    if (from == 1) held.emplace_back(packet.begin(), packet.end());
    return from == 1;
  };
  cluster.send(1, 0, 100);
  cluster.fabric.flush(1);
  cluster.send(0, 1, 20'000);
  cluster.fabric.run_for(kMillisecond);
  const link::PeerId id = cluster.fabric.peer(0, 1);
  cluster.transport(0).abandon(id);
  cluster.transport(0).forget(id);

  cluster.send(0, 1, 20'000);
  cluster.fabric.flush(0);
  for (const auto& packet : held) inject(cluster, 0, packet);
  EXPECT_EQ(cluster.loans_out, 1U);
}

TEST(Forgetting, OneThatSaidGoodbyeAnswersNoChallengeWhileItLingers) {
  RecordCluster cluster(2, {.transport = {.tombstones = 0}});
  cluster.fabric.faults().drops = [](std::size_t from, ByteView) { return from == 1; };
  cluster.transfer(0, 1, 100);
  cluster.transport(0).say_goodbye(cluster.fabric.now(), false);
  ASSERT_TRUE(cluster.fabric.run_until([&] { return !cluster.failures.empty(); }));
  const link::PeerId id = cluster.fabric.peer(1, 0);
  cluster.transport(1).forget(id);
  cluster.fabric.faults().drops = nullptr;
  cluster.fabric.run_for(3 * kMillisecond);
  EXPECT_GT(cluster.counters(1).challenges, 1U);
  EXPECT_FALSE(cluster.transport(1).has_met(id));
}

TEST(Forgetting, AResetMeetsItsChallengeOnceAndBothFallSilent) {
  RecordCluster cluster(3, {.transport = {.peer_timeout_ns = 2 * kSecond, .tombstones = 0}});
  cluster.transfer(2, 1, 100);
  cluster.transport(2).say_goodbye(cluster.fabric.now());
  cluster.fabric.run_for(kMillisecond);
  cluster.transport(1).forget(cluster.fabric.peer(1, 2));
  cluster.failures.clear();

  cluster.fabric.set_loss(1);
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(3 * kSecond);
  cluster.fabric.set_loss(0);
  cluster.fabric.run_for(kSecond);
  EXPECT_EQ(cluster.counters(1).challenges, 1U);
  EXPECT_EQ(cluster.failures, (std::vector{link::PeerFailure::kTimedOut, link::PeerFailure::kGaveUp}));
}

TEST(Forgetting, OneThatWasGivenUpBeforeItsFirstPacketCameDoesNotReturnAsAStranger) {
  RecordCluster cluster(2);
  const link::PeerId id = cluster.fabric.peer(0, 1);
  cluster.transport(0).disown(id);
  cluster.transport(0).forget(id);
  cluster.send(1, 0, 100);
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(cluster.fragments, 0U);
  EXPECT_EQ(cluster.failures, std::vector{link::PeerFailure::kDied});
}

TEST(Forgetting, OneThatWasGivenUpLaterCanPairAfresh) {
  RecordCluster cluster(2);
  cluster.transfer(0, 1, 100);
  cluster.fabric.run_for(kMillisecond);
  for (const std::size_t host : {0, 1}) {
    cluster.transport(host).disown(cluster.fabric.peer(host, 1 - host));
    cluster.transport(host).forget(cluster.fabric.peer(host, 1 - host));
  }
  cluster.transfer(1, 0, 100);
  EXPECT_TRUE(cluster.failures.empty());
}

TEST(Forgetting, OneThatLostDataIsToldSoHoweverManyOthersAreGivenUp) {
  RecordCluster cluster(2, {.transport = {.peer_timeout_ns = 2 * kSecond}});
  cluster.fabric.set_loss(1);
  cluster.send(0, 1, 100);
  cluster.fabric.run_for(3 * kSecond);
  Address other = cluster.fabric.host(1).directory.address(link::kSelf);
  for (int count = 0; count < 2000; ++count) {
    ++other.incarnation;
    cluster.transport(0).disown(cluster.fabric.host(0).directory.intern(other));
  }
  cluster.fabric.set_loss(0);
  cluster.fabric.run_for(kSecond);
  EXPECT_EQ(cluster.failures, (std::vector{link::PeerFailure::kTimedOut, link::PeerFailure::kGaveUp}));
}

TEST(Forgetting, OneThatNeverHeardFromUsCannotDeliverTwice) {
  RecordCluster cluster(2, {.transport = {.tombstones = 0}});
  cluster.fabric.faults().drops = [](std::size_t from, ByteView) { return from == 1; };
  cluster.transfer(0, 1, 100);
  const link::PeerId id = cluster.fabric.peer(1, 0);
  cluster.transport(1).abandon(id);
  cluster.transport(1).forget(id);
  cluster.fabric.faults().drops = nullptr;
  cluster.fabric.run_for(kSecond);
  EXPECT_GT(cluster.counters(1).stray_packets, 3U);
  EXPECT_FALSE(cluster.transport(1).has_met(id));
}

TEST(Strangers, APacketForAnotherIncarnationIsCountedAndNotAnswered) {
  RecordCluster cluster(3);
  inject(cluster, 2, capture_first_packet(cluster));
  EXPECT_EQ(cluster.counters(2).stray_packets, 1U);
  EXPECT_EQ(cluster.counters(2).peers, 0U);
  EXPECT_FALSE(cluster.transport(2).wants_to_transmit());
  EXPECT_EQ(cluster.transport(2).next_deadline(), kNever);
}

TEST(Strangers, APacketFromAnUnknownRailMakesNoPeer) {
  RecordCluster cluster(2);
  std::vector<std::byte> packet = capture_first_packet(cluster);
  packet[offsetof(wire::Header, rail)] = std::byte{1};
  inject(cluster, 1, packet);
  EXPECT_EQ(cluster.counters(1).stray_packets, 1U);
  EXPECT_EQ(cluster.counters(1).peers, 0U);
}

TEST(Strangers, APacketCutAnywhereIsCountedAndDropped) {
  RecordCluster cluster(2);
  const std::vector<std::byte> packet = capture_first_packet(cluster);
  for (std::size_t bytes = 0; bytes < packet.size(); ++bytes)
    inject(cluster, 1, ByteView(packet).first(bytes));
  EXPECT_EQ(cluster.counters(1).malformed_packets, packet.size());
  EXPECT_EQ(cluster.counters(1).packets_received, 0U);
  cluster.finish();
}

TEST(Strangers, AnAckForWhatWasNeverSentIsRefused) {
  RecordCluster cluster(2);
  std::vector<std::byte> ack;
  cluster.fabric.faults().drops = [&](std::size_t from, ByteView packet) {
    if (from == 1) ack.assign(packet.begin(), packet.end());
    return false;
  };
  cluster.transfer(0, 1, kMiB);
  wire::Packet parsed;
  ASSERT_TRUE(wire::parse_packet(ack, parsed));
  const std::uint32_t too_far = parsed.ack.header.next_expected + 5;
  std::memcpy(&ack[sizeof(wire::Header)], &too_far, sizeof(too_far));
  inject(cluster, 0, ack);
  EXPECT_EQ(cluster.counters(0).malformed_packets, 1U);
  cluster.transfer(0, 1, kMiB);
}

}  // namespace
}  // namespace spindrift::test
